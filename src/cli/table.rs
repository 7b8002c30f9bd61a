//! JSON objects laid out as aligned text, a line to a row, so that `grep` and `sort` work on it.

use std::borrow::Cow;

use bytesize::ByteSize;
use serde_json::Value;

use super::output::escape;
use crate::base::align;

const LOAD_BAR_CELLS: usize = 10;

/// A title, the field's path with dots between its levels, and how to show it.
#[derive(Clone, Copy)]
pub struct Column<'a>(pub &'a str, pub &'a str, pub Format);

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    /// Rounded, with zero for a counter that the API leaves out because nothing has happened yet.
    Number,
    Bytes,
    /// From 0 to 1.
    Load,
}

impl Format {
    pub fn show(self, value: &Value) -> Cow<'_, str> {
        let number = value.as_f64().unwrap_or(0.0);
        match (self, value) {
            (Format::Number, _) => format!("{number:.0}").into(),
            (Format::Bytes, _) => ByteSize(number as u64).to_string().into(),
            (Format::Load, _) => {
                let bar = "█".repeat((number.min(1.0) * LOAD_BAR_CELLS as f64).round() as usize);
                format!("{bar:░<LOAD_BAR_CELLS$} {:3.0}%", number * 100.0).into()
            }
            (Format::Text, Value::Null) => "-".into(),
            (Format::Text, Value::String(text)) if text.is_empty() => r#""""#.into(),
            (Format::Text, Value::String(text)) => escape(text),
            (Format::Text, Value::Array(items)) if !items.is_empty() => {
                items.iter().map(|item| self.show(item)).collect::<Vec<_>>().join(",").into()
            }
            (Format::Text, other) => escape(&other.to_string()).into_owned().into(),
        }
    }
}

/// Null if the object has no such field.
pub fn field<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, key| &value[key])
}

/// The value of the API's `columns` parameter that fetches what `columns` show.
pub fn fields(columns: &[Column]) -> String {
    columns.iter().map(|Column(_, path, _)| *path).collect::<Vec<_>>().join(",")
}

pub fn rows(columns: &[Column], objects: &[Value]) -> String {
    let mut cells: Vec<_> = columns.iter().map(|Column(title, ..)| escape(title)).collect();
    for object in objects {
        cells
            .extend(columns.iter().map(|Column(_, path, format)| format.show(field(object, path))));
    }
    let to_right: Vec<_> =
        columns.iter().map(|Column(.., format)| *format != Format::Text).collect();
    align(&cells, &to_right)
}

/// One object, a line for each field. Nested fields get the dotted paths that `--columns` takes.
pub fn details(object: &Value) -> String {
    let mut cells = Vec::new();
    flatten(String::new(), object, &mut cells);
    align(&cells, &[false, false])
}

fn flatten<'a>(path: String, value: &'a Value, cells: &mut Vec<Cow<'a, str>>) {
    match value.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            for (key, value) in fields {
                flatten(format!("{path}{dot}{}", escape(key)), value, cells);
            }
        }
        None => cells.extend([path.into(), Format::Text.show(value)]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn columns_line_up_by_width_on_screen() {
        let columns = [Column("NAME", "name", Format::Text), Column("IN/S", "a.b", Format::Number)];
        let objects = [json!({"name": "注文注", "a": {"b": 11.6}}), json!({"name": "a\tb"})];
        assert_eq!(rows(&columns, &objects), "NAME    IN/S\n注文注    12\na\\tb       0");
    }

    #[test]
    fn details_flatten_nested_fields() {
        let object = json!({"tags": ["a", "b"], "in": {"x\n": "", "y": {}}});
        assert_eq!(details(&object), "tags    a,b\nin.x\\n  \"\"\nin.y    {}");
    }
}
