//! Text in aligned columns: the layout of every table that either program prints.

use unicode_width::UnicodeWidthStr;

const GAP: &str = "  ";
/// A wider cell pushes out its own row only: one long name does not pad 100,000 others.
const WIDEST_COLUMN: usize = 72;

/// `cells` are row after row; `to_right` has an entry for each column.
pub fn align(cells: &[impl AsRef<str>], to_right: &[bool]) -> String {
    let mut widths = vec![0; to_right.len()];
    for row in cells.chunks(to_right.len()) {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.as_ref().width().clamp(*width, WIDEST_COLUMN);
        }
    }
    let mut text = String::new();
    for row in cells.chunks(to_right.len()) {
        for ((cell, width), &to_right) in row.iter().zip(&widths).zip(to_right) {
            let cell = cell.as_ref();
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            text.extend(if to_right { [&*padding, cell, GAP] } else { [cell, &*padding, GAP] });
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text.pop();
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_very_long_cell_is_whole_and_pads_no_other_row() {
        let text = align(&["A", "B", &"x".repeat(1000), "-"], &[false, false]);
        let lengths: Vec<_> = text.lines().map(str::len).collect();
        assert_eq!(lengths, [WIDEST_COLUMN + 3, 1003]);
    }
}
