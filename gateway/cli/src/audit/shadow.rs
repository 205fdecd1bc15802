//! `audit search --shadow`: what the shadow policy would have changed.

use std::collections::BTreeMap;
use std::io::{self, Write};

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_audit::record::{Decision, Members, ServerFields, ShadowDecision, key_of};
use serde_json::json;

use super::members::{call_id, target};
use crate::output::{counted, table};

#[derive(Default)]
pub(super) struct Summary {
    evaluated: usize,
    /// By server, target, live decision, shadow decision and shadow rule: how many, and the last one's id.
    changes: BTreeMap<[String; 5], (usize, String)>,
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
        let key = [
            server.unwrap_or_default().into_owned(),
            target(record).into_owned(),
            shadow.live.into(),
            shadow.decision.into(),
            shadow.rule.unwrap_or_default().into(),
        ];
        let (count, example) = self.changes.entry(key).or_default();
        *count += 1;
        *example = call_id(record).into_owned();
    }

    pub(super) fn print(&self, out: &mut impl Write, as_json: bool) -> io::Result<()> {
        let mut rows = vec![
            [
                "CALLS",
                "SERVER",
                "REQUEST",
                "LIVE",
                "SHADOW",
                "SHADOW'S RULE",
                "LAST CALL",
            ]
            .map(str::to_owned),
        ];
        let mut changes: Vec<_> = self.changes.iter().collect();
        changes.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
        for ([server, target, live, shadow, rule], (count, example)) in changes {
            if as_json {
                writeln!(
                    out,
                    "{}",
                    json!({ "calls": count, "server": server, "target": target, "live": live, "shadow": shadow, "rule": rule, "call_id": example })
                )?;
            }
            rows.push(
                [
                    &count.to_string(),
                    server,
                    target,
                    live,
                    shadow,
                    rule,
                    example,
                ]
                .map(String::clone),
            );
        }
        if as_json {
            return Ok(());
        }
        if !self.changes.is_empty() {
            table(out, &rows)?;
        }
        let changed: usize = self.changes.values().map(|(count, _)| count).sum();
        writeln!(
            out,
            "The shadow policy judged {}, and would decide {changed} of them differently.",
            counted(self.evaluated, "call")
        )
    }
}
