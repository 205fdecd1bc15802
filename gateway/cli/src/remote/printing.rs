//! Printing the answers of the console's API.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::Value;

use super::Remote;
use super::members::text;

impl Remote {
    /// Prints `items` as JSON if that was asked for, and otherwise calls `print_text`.
    pub(super) fn print(
        &self,
        items: &[Value],
        print_text: impl FnOnce(&mut io::StdoutLock<'_>) -> io::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        let mut out = io::stdout().lock();
        if self.json {
            for item in items {
                writeln!(out, "{item}")?;
            }
        } else {
            print_text(&mut out)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Prints a table of `items`, or else the words for there being none.
    pub(super) fn print_table<const N: usize>(
        &self,
        items: &[Value],
        columns: [&str; N],
        none: &str,
    ) -> anyhow::Result<ExitCode> {
        let headings = columns.map(|key| key.to_uppercase().replace('_', " "));
        let mut rows = vec![headings];
        for item in items {
            rows.push(columns.map(|key| text(item, key)));
        }
        self.print(items, |out| {
            if items.is_empty() {
                writeln!(out, "{none}")
            } else {
                crate::output::table(out, &rows)
            }
        })
    }
}
