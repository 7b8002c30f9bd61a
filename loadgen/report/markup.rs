//! What the chart, the plots and the page have in common.

/// Colours for light and dark surroundings, and the classes that drawings use.
pub const DRAWING_STYLE: &str = include_str!("drawing.css");
const COLOURS: usize = 6;

/// The class that sets `--series` to the colour of a broker.
pub fn colour_class(broker: usize) -> String {
    format!("series{}", broker % COLOURS)
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn text(x: f64, y: f64, class: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" class="{class}">{}</text>"#, escape(content))
}

pub fn rule(from: (f64, f64), to: (f64, f64)) -> String {
    format!(r#"<path class="rule" d="M{:.1} {:.1}L{:.1} {:.1}"/>"#, from.0, from.1, to.0, to.1)
}

pub fn drawing(width: f64, height: f64, title: &str, content: &str) -> String {
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" aria-label="{}">{content}</svg>"#,
        escape(title)
    )
}
