//! The comparison as bars. It brings its own background, so it reads on any page.

use super::figures::Figure;
use super::markup::{DRAWING_STYLE, colour_class, drawing, escape, rule, text};
use super::{Report, Series};

const WIDTH: f64 = 920.0;
const MARGIN: f64 = 24.0;
const BARS_LEFT: f64 = 340.0;
const LONGEST_BAR: f64 = 430.0;
const BAR_HEIGHT: f64 = 13.0;
const LINE_HEIGHT: f64 = 17.0;
const GAP: f64 = 9.0;
/// SVG cannot flow text, so the legend is laid out for characters of at most about this width.
const CHARACTER_WIDTH: f64 = 7.2;

pub fn chart(report: &Report) -> String {
    let mut canvas = Canvas { content: String::new(), y: MARGIN };
    canvas.legend(report);
    report.series.iter().for_each(|series| canvas.workload(series));
    canvas.footnote(report);
    let height = canvas.y + MARGIN;
    let (card_width, card_height) = (WIDTH - 1.0, height - 1.0);
    let content = format!(
        r#"<style>{DRAWING_STYLE}</style><rect class="card" x="0.5" y="0.5" width="{card_width}" height="{card_height}" rx="10"/>{}"#,
        canvas.content
    );
    drawing(WIDTH, height, "The brokers compared on each workload", &content)
}

struct Canvas {
    content: String,
    /// The top of the free space.
    y: f64,
}

impl Canvas {
    fn baseline(&self) -> f64 {
        self.y + BAR_HEIGHT - 2.0
    }

    fn bar(&mut self, broker: usize, x: f64, width: f64) {
        self.content += &format!(
            r#"<rect class="bar {}" x="{x:.1}" y="{}" width="{width:.1}" height="{BAR_HEIGHT}" rx="2"/>"#,
            colour_class(broker),
            self.y
        );
    }

    fn divider(&mut self) {
        self.content += &rule((MARGIN, self.y), (WIDTH - MARGIN, self.y));
        self.y += GAP + 2.0;
    }

    fn legend(&mut self, report: &Report) {
        let mut x = MARGIN;
        for (index, broker) in report.brokers.iter().enumerate() {
            let entry = match broker.product.starts_with(&broker.label) {
                true => broker.product.clone(),
                false => format!("{} ({})", broker.label, broker.product),
            };
            let width = entry.chars().count() as f64 * CHARACTER_WIDTH + 2.0 * MARGIN;
            if x > MARGIN && x + width > WIDTH {
                (x, self.y) = (MARGIN, self.y + LINE_HEIGHT);
            }
            self.bar(index, x, BAR_HEIGHT);
            self.content += &text(x + BAR_HEIGHT + 6.0, self.baseline(), "", &entry);
            x += width;
        }
        self.y += LINE_HEIGHT + GAP;
    }

    fn workload(&mut self, series: &Series) {
        self.divider();
        let (scenario, top) = (&series.scenario, self.y);
        self.content += &text(MARGIN, self.baseline(), "name", scenario.name);
        self.content += &text(MARGIN, self.baseline() + LINE_HEIGHT, "faint", scenario.description);
        for figure in Figure::of(&scenario.workload) {
            let unit = figure.unit(&scenario.workload);
            self.content += &text(BARS_LEFT - GAP, self.baseline(), "faint end", unit);
            self.bars(series, figure);
            self.y += GAP - 2.0;
        }
        self.y = self.y.max(top + 2.0 * LINE_HEIGHT + GAP - 2.0);
    }

    fn bars(&mut self, series: &Series, figure: Figure) {
        let cells = series.cells(figure);
        let largest = cells.iter().filter_map(|cell| cell.value).fold(f64::MIN_POSITIVE, f64::max);
        for (broker, cell) in cells.into_iter().enumerate() {
            let width = cell.value.map_or(0.0, |value| value / largest * LONGEST_BAR).max(2.0);
            self.bar(broker, BARS_LEFT, width);
            self.content += &format!(
                r#"<text x="{:.1}" y="{}" class="{}">{}<tspan class="ratio" dx="8">{}</tspan></text>"#,
                BARS_LEFT + width + 6.0,
                self.baseline(),
                if cell.value.is_some() { "" } else { "faint" },
                escape(&cell.text),
                cell.ratio.unwrap_or_default()
            );
            self.y += LINE_HEIGHT;
        }
    }

    fn footnote(&mut self, report: &Report) {
        self.divider();
        let mut note = String::from("Each figure has its own scale.");
        if report.series.iter().any(|series| series.scenario.workload.rate.is_some()) {
            note += " Percentiles are latencies: shorter is better.";
        }
        if let [_, .., last] = report.brokers.as_slice() {
            note += &format!(" × is how many times better than {}.", last.label);
        }
        self.content += &text(MARGIN, self.baseline(), "faint", &note);
        self.y += GAP;
    }
}
