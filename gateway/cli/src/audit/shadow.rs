//! `audit search --shadow`: what the shadow policy would have changed.

use std::collections::BTreeMap;
use std::io::{self, Write};

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_audit::record::{Decision, Members, ServerFields, ShadowDecision, key_of};
use serde_json::json;

use super::members::{call_id, target};
use crate::output::{counted, table};

const HEADINGS: [&str; 7] = [
    "CALLS",
    "SERVER",
    "REQUEST",
    "LIVE",
    "SHADOW",
    "SHADOW'S RULE",
    "LAST CALL",
];

#[derive(Default)]
pub(super) struct Summary {
    /// The number of calls that the shadow policy saw.
    evaluated: usize,
    changes: BTreeMap<Change, Calls>,
}

/// One way in which the two policies disagree.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    server: String,
    target: String,
    live: String,
    shadow: String,
    shadow_rule: String,
}

#[derive(Default)]
struct Calls {
    count: usize,
    last_id: String,
}

impl Summary {
    pub(super) fn add(&mut self, record: &StoredRecord<'_>) {
        let Some(shadow) = record.root().get(key_of!(Decision, shadow)) else {
            return;
        };
        self.evaluated += 1;
        let shadow = ShadowDecision::from_object(shadow);
        if shadow.live == shadow.decision {
            return;
        }
        let server = record.text(key_of!(ServerFields, server));
        let change = Change {
            server: server.unwrap_or_default().into_owned(),
            target: target(record).into_owned(),
            live: shadow.live.into(),
            shadow: shadow.decision.into(),
            shadow_rule: shadow.rule.unwrap_or_default().into(),
        };
        let calls = self.changes.entry(change).or_default();
        calls.count += 1;
        calls.last_id = call_id(record).into_owned();
    }

    pub(super) fn print(&self, out: &mut impl Write, as_json: bool) -> io::Result<()> {
        if as_json {
            self.print_json(out)
        } else {
            self.print_table(out)
        }
    }

    fn most_frequent_first(&self) -> Vec<(&Change, &Calls)> {
        let mut changes: Vec<_> = self.changes.iter().collect();
        changes.sort_by_key(|(_, calls)| std::cmp::Reverse(calls.count));
        changes
    }

    fn print_json(&self, out: &mut impl Write) -> io::Result<()> {
        for (change, calls) in self.most_frequent_first() {
            let line = json!({
                "calls": calls.count,
                "server": change.server,
                "target": change.target,
                "live": change.live,
                "shadow": change.shadow,
                "rule": change.shadow_rule,
                "call_id": calls.last_id,
            });
            writeln!(out, "{line}")?;
        }
        Ok(())
    }

    fn print_table(&self, out: &mut impl Write) -> io::Result<()> {
        let mut rows = vec![HEADINGS.map(str::to_owned)];
        let mut changed = 0;
        for (change, calls) in self.most_frequent_first() {
            changed += calls.count;
            rows.push([
                calls.count.to_string(),
                change.server.clone(),
                change.target.clone(),
                change.live.clone(),
                change.shadow.clone(),
                change.shadow_rule.clone(),
                calls.last_id.clone(),
            ]);
        }
        if !self.changes.is_empty() {
            table(out, &rows)?;
        }
        writeln!(
            out,
            "The shadow policy judged {}, and would decide {changed} of them differently.",
            counted(self.evaluated, "call")
        )
    }
}
