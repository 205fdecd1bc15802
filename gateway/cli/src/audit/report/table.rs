//! A report as tables for people, which show only the largest counts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};

use mcp_pep_audit::report::{Row, Tally};
use mcp_pep_policy::Unused;

use crate::output::table;

const USAGE_HEADINGS: [&str; 8] = [
    "ALLOWED",
    "REFUSED",
    "WOULD REFUSE",
    "SERVER",
    "USER",
    "AGENT",
    "TARGET",
    "LAST",
];
const REFUSAL_HEADINGS: [&str; 6] = [
    "REFUSED",
    "WOULD REFUSE",
    "SERVER",
    "REASON",
    "RULE",
    "LAST",
];
const UNMET_HEADINGS: [&str; 4] = ["SERVER", "EFFECT", "RULE", "NOT MET"];
const UNUSED_HEADINGS: [&str; 4] = ["SERVER", "EFFECT", "RULE", "UNUSED"];

pub(super) struct Tables {
    usage: TopRows<8>,
    refusals: TopRows<6>,
    unmet: Vec<[String; 4]>,
    unused: Vec<[String; 4]>,
}

/// A row's place: the larger come first, and of equal ones the earlier.
type Rank = (Reverse<u64>, u64);

/// The `limit` largest rows of a table.
struct TopRows<const N: usize> {
    rows: BinaryHeap<(Rank, [String; N])>,
    limit: usize,
    offered: u64,
}

impl Tables {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            usage: TopRows::new(limit),
            refusals: TopRows::new(limit),
            unmet: Vec::new(),
            unused: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, row: &Row<'_>) {
        match row {
            Row::Usage(key, tally) => {
                let calls = tally.allowed.saturating_add(tally.refused);
                self.usage.offer(calls, || {
                    let target = match key.kind {
                        "" => "(not recorded)".to_owned(),
                        kind => format!("{kind} {}", key.target),
                    };
                    [
                        tally.allowed.to_string(),
                        tally.refused.to_string(),
                        tally.would_refuse.to_string(),
                        key.server.to_owned(),
                        key.user.to_owned(),
                        key.agent.to_owned(),
                        target,
                        last_time(tally),
                    ]
                });
            }
            Row::Refusals(key, tally) => {
                let calls = tally.refused.saturating_add(tally.would_refuse);
                self.refusals.offer(calls, || {
                    [
                        tally.refused.to_string(),
                        tally.would_refuse.to_string(),
                        key.server.to_owned(),
                        key.reason.to_owned(),
                        key.rule.to_owned(),
                        last_time(tally),
                    ]
                });
            }
            Row::Unmet(server, unmet) => self.unmet.push(rule_cells(server, unmet)),
            Row::Unused(server, unused) => self.unused.push(rule_cells(server, unused)),
        }
    }

    /// Without `has_rules`, nothing is known of what is unused.
    pub(super) fn print(self, out: &mut impl Write, has_rules: bool) -> io::Result<()> {
        writeln!(out, "Who used what")?;
        self.usage.print(out, USAGE_HEADINGS)?;
        writeln!(out, "\nRefusals by rule")?;
        self.refusals.print(out, REFUSAL_HEADINGS)?;
        if !self.unmet.is_empty() {
            writeln!(
                out,
                "\nRules and grants that may be too narrow: they allowed nothing, and callers were refused for not meeting them"
            )?;
            print_rows(out, UNMET_HEADINGS, self.unmet)?;
        }
        if has_rules {
            writeln!(out, "\nRules and grants that nothing used")?;
            print_rows(out, UNUSED_HEADINGS, self.unused)?;
        }
        Ok(())
    }
}

impl<const N: usize> TopRows<N> {
    fn new(limit: usize) -> Self {
        Self {
            rows: BinaryHeap::new(),
            limit,
            offered: 0,
        }
    }

    /// Calls `cells` only for a row that is among the largest so far.
    fn offer(&mut self, size: u64, cells: impl FnOnce() -> [String; N]) {
        self.offered += 1;
        let rank = (Reverse(size), self.offered);
        if self.rows.len() < self.limit {
            self.rows.push((rank, cells()));
        } else if let Some(mut smallest) = self.rows.peek_mut()
            && rank < smallest.0
        {
            *smallest = (rank, cells());
        }
    }

    fn print(self, out: &mut impl Write, headings: [&str; N]) -> io::Result<()> {
        let hidden = self.offered - self.rows.len() as u64;
        let rows = self.rows.into_sorted_vec().into_iter();
        let rows: Vec<_> = rows.map(|(_, cells)| cells).collect();
        if hidden == 0 || !rows.is_empty() {
            print_rows(out, headings, rows)?;
        }
        if hidden > 0 {
            writeln!(out, "and {hidden} more; --top, --csv or --json shows them")?;
        }
        Ok(())
    }
}

fn rule_cells(server: &str, unused: &Unused) -> [String; 4] {
    let part = match &unused.target {
        Some((kind, name)) => format!("{} {name}", kind.noun()),
        None => "the whole rule".to_owned(),
    };
    [server, unused.effect, &unused.rule, &part].map(str::to_owned)
}

fn print_rows<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    mut rows: Vec<[String; N]>,
) -> io::Result<()> {
    if rows.is_empty() {
        return writeln!(out, "none");
    }
    rows.insert(0, headings.map(str::to_owned));
    table(out, &rows)
}

/// The time without its milliseconds.
fn last_time(tally: &Tally) -> String {
    match tally.last.split_once('.') {
        Some((seconds, _)) => format!("{seconds}Z"),
        None => tally.last.to_string(),
    }
}
