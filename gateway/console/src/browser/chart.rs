//! A chart of columns over time. The columns are SVG, which stretches to any width. The labels are
//! HTML around it, so that they keep their size.

use std::ops::Range;

use askama::Template;
use jiff::Timestamp;

/// The height of the drawing, in its own units.
const HEIGHT: f64 = 100.0;
/// The least height of a value above zero, so that one refusal shows beside thousands.
const MIN_HEIGHT: f64 = 1.5;

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    pub(super) title: &'static str,
    /// The figure for the whole time, and a few words after it.
    pub(super) figure: String,
    pub(super) remark: String,
    /// Each series is drawn in front of the one before, so it should be a part of that one.
    pub(super) series: &'static [Series],
    pub(super) columns: Vec<Column>,
    /// Writes a value of a series.
    pub(super) format: fn(u64) -> String,
}

pub(super) struct Series {
    pub(super) name: &'static str,
    pub(super) class: &'static str,
}

pub(super) struct Column {
    pub(super) time: Range<Timestamp>,
    /// One value for each series, or none at all.
    pub(super) values: Vec<u64>,
    /// The page that lists what the column counts.
    pub(super) link: String,
}

impl Chart {
    /// Returns the value at the top of the drawing, which is a round one.
    fn top(&self) -> u64 {
        let values = self.columns.iter().flat_map(|column| &column.values);
        let largest = values.copied().max().unwrap_or_default().max(1);
        let power = 10_u64.pow(largest.ilog10());
        largest.div_ceil(power).saturating_mul(power)
    }

    fn top_label(&self) -> String {
        (self.format)(self.top())
    }

    fn is_empty(&self) -> bool {
        let mut values = self.columns.iter().flat_map(|column| &column.values);
        values.all(|value| *value == 0)
    }

    /// Returns the class and the height of each of a column's bars.
    fn bars(&self, column: &Column) -> Vec<(&'static str, f64)> {
        let top = self.top() as f64;
        let mut bars = Vec::new();
        for (series, value) in self.series.iter().zip(&column.values) {
            if *value > 0 {
                bars.push((series.class, MIN_HEIGHT.max(*value as f64 / top * HEIGHT)));
            }
        }
        bars
    }

    fn tooltip(&self, column: &Column) -> String {
        let start = column.time.start.strftime("%a %H:%M");
        let end = column.time.end.strftime("%H:%M");
        let mut lines = vec![format!("{start} to {end} UTC")];
        for (series, value) in self.series.iter().zip(&column.values) {
            lines.push(format!("{}: {}", series.name, (self.format)(*value)));
        }
        lines.join("\n")
    }

    /// Returns the times at the start, in the middle and at the end.
    fn time_labels(&self) -> Vec<String> {
        let (Some(first), Some(last)) = (self.columns.first(), self.columns.last()) else {
            return Vec::new();
        };
        let start = first.time.start;
        let length = last.time.end.duration_since(start);
        let pattern = match length.as_hours() {
            ..24 => "%H:%M",
            24 => "%a %H:%M",
            _ => "%-d %b",
        };
        let middle = start.checked_add(length / 2).unwrap_or(start);
        let times = [start, middle].map(|time| time.strftime(pattern).to_string());
        times.into_iter().chain(["now".to_owned()]).collect()
    }
}
