//! The report as one page, which has no script and loads nothing.

use std::time::SystemTime;

use warrenmq::base::VERSION;
use warrenmq::latency::percentile_cells;

use super::chart::chart;
use super::figures::Figure;
use super::markup::{DRAWING_STYLE, colour_class, escape};
use super::plot::{percentile_plot, throughput_plot};
use super::tables::{COMPARISON_TEXT_COLUMNS, comparison, latency_rows};
use super::{Report, Series};

const PAGE_STYLE: &str = include_str!("page.css");

pub fn page(report: &Report) -> String {
    let time = humantime::format_rfc3339_seconds(SystemTime::now());
    let (verdict, chart) = (report.verdict(), chart(report));
    let (header, rows) = comparison(report);
    let figures = table(&header, &rows, COMPARISON_TEXT_COLUMNS);
    let sections: String = report.series.iter().map(|series| section(report, series)).collect();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>AMQP load report</title>
<style>{DRAWING_STYLE}{PAGE_STYLE}</style>
<h1>AMQP load report</h1>
<p class="about">warrenmq-loadgen {VERSION}, {time}. {verdict}</p>
{chart}
{sections}<section><h2>All figures</h2>{figures}</section>
</html>
"#
    )
}

fn section(report: &Report, series: &Series) -> String {
    let scenario = &series.scenario;
    let [name, description, options] =
        [scenario.name, scenario.description, &scenario.options].map(escape);
    let mut html =
        format!("<section><h2>{name} <small>{description}</small></h2><code>{options}</code>");
    for remark in report.remarks(series) {
        html += &format!(r#"<p class="remark">{}</p>"#, escape(&remark));
    }
    let rate_caption = format!("Throughput, {}", Figure::Throughput.unit(&scenario.workload));
    let latency_caption = match scenario.workload.is_confirmed() {
        true => "Latency by percentile; confirms are dashed",
        false => "Latency by percentile",
    };
    let plots =
        [(&*rate_caption, throughput_plot(series)), (latency_caption, percentile_plot(series))];
    html += r#"<div class="plots">"#;
    for (caption, plot) in plots {
        html.extend(
            plot.map(|plot| format!("<figure><figcaption>{caption}</figcaption>{plot}</figure>")),
        );
    }
    html += "</div><p>";
    for (broker, _) in series.measurements() {
        let label = escape(&report.brokers[broker].label);
        html += &format!(r#"<span class="key {}">{label}</span>"#, colour_class(broker));
    }
    html += "</p>";
    let (header, rows) = percentile_cells("latency", &latency_rows(report, series));
    if !rows.is_empty() {
        html += &table(&header, &rows, 1);
    }
    html + "</section>\n"
}

fn table(header: &[String], rows: &[Vec<String>], text_columns: usize) -> String {
    let row = |tag: &str, cells: &[String]| {
        let cell = |(column, text): (usize, &String)| {
            let class = if column < text_columns { r#" class="words""# } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escape(text))
        };
        format!("<tr>{}</tr>", cells.iter().enumerate().map(cell).collect::<String>())
    };
    let body: String = rows.iter().map(|cells| row("td", cells)).collect();
    format!("<table>{}{body}</table>", row("th", header))
}
