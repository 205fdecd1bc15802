//! A report's rows as named fields, which JSON and CSV share.

use mcp_pep_audit::report::{Row, Tally};
use mcp_pep_policy::Unused;
use mcp_pep_wire::json::ObjectWriter;

pub(super) const TEXT_NAMES: [&str; 11] = [
    "section", "server", "issuer", "user", "agent", "kind", "target", "reason", "rule", "effect",
    "last",
];
pub(super) const COUNT_NAMES: [&str; 3] = ["allowed", "refused", "would_refuse"];

/// A text that does not apply to the row is empty.
#[derive(Default)]
pub(super) struct Fields<'a> {
    section: &'a str,
    server: &'a str,
    issuer: &'a str,
    user: &'a str,
    agent: &'a str,
    kind: &'a str,
    target: &'a str,
    reason: &'a str,
    rule: &'a str,
    effect: &'a str,
    tally: Option<&'a Tally>,
}

impl<'a> Fields<'a> {
    pub(super) fn of(row: &Row<'a>) -> Self {
        match row {
            Row::Usage(key, tally) => Self {
                section: "usage",
                server: key.server,
                issuer: key.issuer,
                user: key.user,
                agent: key.agent,
                kind: key.kind,
                target: key.target,
                tally: Some(tally),
                ..Self::default()
            },
            Row::Refusals(key, tally) => Self {
                section: "refusals",
                server: key.server,
                reason: key.reason,
                rule: key.rule,
                tally: Some(tally),
                ..Self::default()
            },
            Row::Unmet(server, unmet) if unmet.target.is_some() => {
                Self::of_rule("unmet_grant", server, unmet)
            }
            Row::Unmet(server, unmet) => Self::of_rule("unmet_rule", server, unmet),
            Row::Unused(server, unused) if unused.target.is_some() => {
                Self::of_rule("unused_grant", server, unused)
            }
            Row::Unused(server, unused) => Self::of_rule("unused_rule", server, unused),
        }
    }

    fn of_rule(section: &'a str, server: &'a str, unused: &'a Unused) -> Self {
        let (kind, target) = match &unused.target {
            Some((kind, name)) => (kind.noun(), name.as_str()),
            None => ("", ""),
        };
        Self {
            section,
            server,
            kind,
            target,
            rule: &unused.rule,
            effect: unused.effect,
            ..Self::default()
        }
    }

    /// Returns the texts in the order of [`TEXT_NAMES`].
    pub(super) fn texts(&self) -> [&'a str; 11] {
        [
            self.section,
            self.server,
            self.issuer,
            self.user,
            self.agent,
            self.kind,
            self.target,
            self.reason,
            self.rule,
            self.effect,
            self.tally.map_or("", |tally| &tally.last),
        ]
    }

    /// Returns the counts in the order of [`COUNT_NAMES`].
    pub(super) fn counts(&self) -> Option<[u64; 3]> {
        let tally = self.tally?;
        Some([tally.allowed, tally.refused, tally.would_refuse])
    }
}

pub(super) fn write_json(row: &Row<'_>, out: &mut ObjectWriter) {
    let fields = Fields::of(row);
    for (name, text) in TEXT_NAMES.into_iter().zip(fields.texts()) {
        if !text.is_empty() {
            out.text(name, text);
        }
    }
    if let Some(counts) = fields.counts() {
        for (name, count) in COUNT_NAMES.into_iter().zip(counts) {
            out.number(name, count);
        }
    }
}
