//! `audit search --shadow`: what the shadow policy would have changed.

use std::collections::BTreeMap;
use std::io::{self, Write};

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_wire::json::Value;
use serde_json::json;

use crate::output::{counted, table};

#[derive(Default)]
pub(super) struct Summary {
    judged: usize,
    /// By server, target, live decision, shadow decision and shadow rule: how many, and the last one's id.
    changes: BTreeMap<[String; 5], (usize, String)>,
}

impl Summary {
    pub(super) fn add(&mut self, record: &StoredRecord<'_>) {
        let Some(shadow) = record.root().get("shadow") else {
            return;
        };
        self.judged += 1;
        let of_shadow = |key| shadow.get(key).and_then(Value::text).unwrap_or_default();
        let first = |keys: &[&str]| {
            keys.iter()
                .find_map(|key| record.text(key))
                .unwrap_or_default()
        };
        if of_shadow("live") != of_shadow("decision") {
            let key = [
                first(&["server"]),
                first(&["tool", "prompt", "resource", "method"]),
                of_shadow("live"),
                of_shadow("decision"),
                of_shadow("rule"),
            ];
            let (count, example) = self.changes.entry(key.map(String::from)).or_default();
            (*count, *example) = (*count + 1, first(&["call_id"]).into_owned());
        }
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
            counted(self.judged, "call")
        )
    }
}
