//! The table that the walk-through prints, with a count of the unexpected answers.

use std::io::{self, Write};

use super::client::Reply;
use crate::output::{row, stdout};

const WIDTHS: [usize; 4] = [2, 42, 4, 18];
const MAX_DETAIL_WIDTH: usize = 64;

#[derive(Default)]
pub(super) struct Report {
    pub(super) failures: usize,
}

impl Report {
    pub(super) fn column_headings(&self) -> io::Result<()> {
        row(
            &mut stdout(),
            &WIDTHS,
            &["", "CALL", "HTTP", "REASON", "DETAIL"],
        )
    }

    pub(super) fn heading(&self, text: &str) -> io::Result<()> {
        writeln!(stdout(), "\n{text}")
    }

    pub(super) fn line(
        &mut self,
        as_expected: bool,
        cells: [&str; 3],
        detail: &str,
    ) -> io::Result<()> {
        if !as_expected {
            self.failures += 1;
        }
        let mut shown: String = detail.chars().take(MAX_DETAIL_WIDTH).collect();
        if shown.len() < detail.len() {
            shown.push('…');
        }
        let [step, status, reason] = cells;
        row(
            &mut stdout(),
            &WIDTHS,
            &[
                if as_expected { "ok" } else { "!!" },
                step,
                status,
                reason,
                &shown,
            ],
        )
    }

    pub(super) fn expect(
        &mut self,
        step: &str,
        reply: &Reply,
        status: u16,
        reason: &str,
    ) -> io::Result<()> {
        let as_expected = reply.status == status && reply.reason() == reason;
        self.line(
            as_expected,
            [step, &reply.status.to_string(), reply.reason()],
            reply.explanation(),
        )
    }
}
