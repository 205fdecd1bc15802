//! `audit search --shadow`: what the shadow policy would have changed.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_audit::record::{
    Decision, Members, Outcome, RecordType, ServerFields, ShadowDecision, Verdict, key_of,
};
use serde_json::json;

use super::members::{call_id, has_verdict, target};
use super::shadow_results::ResultDifference;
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
    /// The number of calls that it would decide differently.
    other_decisions: usize,
    /// The number of calls that it would decide alike, but whose result it would treat differently.
    other_results: usize,
    changes: BTreeMap<Change, Calls>,
    /// The calls that both policies allowed and whose outcome is still to come, by their id.
    running: HashMap<String, Request>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Request {
    server: String,
    target: String,
}

/// One way in which the two policies disagree.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    request: Request,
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
        let change = match record.record_type() {
            Some(RecordType::Decision) => self.compare_decisions(record),
            Some(RecordType::Outcome) => self.compare_results(record),
            _ => None,
        };
        if let Some(change) = change {
            let calls = self.changes.entry(change).or_default();
            calls.count += 1;
            calls.last_id = call_id(record).into_owned();
        }
    }

    fn compare_decisions(&mut self, decision: &StoredRecord<'_>) -> Option<Change> {
        let shadow = decision.root().get(key_of!(Decision, shadow))?;
        let shadow = ShadowDecision::from_object(shadow);
        self.evaluated += 1;
        let server = decision.text(key_of!(ServerFields, server));
        let request = Request {
            server: server.unwrap_or_default().into_owned(),
            target: target(decision).into_owned(),
        };
        if shadow.live == shadow.decision {
            if has_verdict(decision, Verdict::Allow) {
                self.running.insert(call_id(decision).into_owned(), request);
            }
            return None;
        }
        self.other_decisions += 1;
        Some(Change {
            request,
            live: shadow.live.into(),
            shadow: shadow.decision.into(),
            shadow_rule: shadow.rule.unwrap_or_default().into(),
        })
    }

    fn compare_results(&mut self, outcome: &StoredRecord<'_>) -> Option<Change> {
        let request = self.running.remove(&*call_id(outcome))?;
        let difference = ResultDifference::of(&Outcome::from_object(outcome.root()))?;
        self.other_results += 1;
        Some(Change {
            request,
            live: difference.live,
            shadow: difference.shadow,
            shadow_rule: difference.shadow_entries,
        })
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
                "server": change.request.server,
                "target": change.request.target,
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
        for (change, calls) in self.most_frequent_first() {
            rows.push([
                calls.count.to_string(),
                change.request.server.clone(),
                change.request.target.clone(),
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
            "The shadow policy judged {}, and would decide {} of them differently.",
            counted(self.evaluated, "call"),
            self.other_decisions
        )?;
        if self.other_results > 0 {
            let results = counted(self.other_results, "result");
            writeln!(out, "Of the rest, it would treat {results} differently.")?;
        }
        Ok(())
    }
}
