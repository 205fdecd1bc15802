//! Records as the rows of a table.

use std::borrow::Cow;
use std::io::{self, Write};

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_audit::record::{
    CallerFields, Decision, Outcome, RecordType, Reload, ServerFields, Start, key_of,
};
use mcp_pep_policy::RefusalReason;

use super::members::{
    call_id, first_text, named_pairs, other_pairs, outcome_detail, target, values,
};
use crate::output::row;

const HEADINGS: [&str; 8] = [
    "TIME", "CALL", "SERVER", "USER", "AGENT", "REQUEST", "VERDICT", "DETAIL",
];
const ROWS_TO_FIT: usize = 100;
const MAX_COLUMN_WIDTH: usize = 40;
/// The client's software is to blame for these refusals, so their rows name the client.
const PROTOCOL_FAULTS: [&str; 4] = [
    RefusalReason::UnsupportedVersion.name(),
    RefusalReason::HeaderMismatch.name(),
    RefusalReason::Malformed.name(),
    RefusalReason::UnknownMethod.name(),
];

/// The first rows are held back, so that the columns fit them. The rest are printed as they come.
#[derive(Default)]
pub(super) struct Table {
    buffered: Vec<[String; 8]>,
    widths: [usize; 7],
    has_printed_headings: bool,
}

impl Table {
    pub(super) fn add(
        &mut self,
        out: &mut impl Write,
        record: &StoredRecord<'_>,
    ) -> io::Result<()> {
        let cells = cells(record);
        let texts = cells.each_ref().map(|cell| &**cell);
        self.widen(texts);
        if self.has_printed_headings {
            return row(out, &self.widths, &texts);
        }
        self.buffered.push(cells.map(Cow::into_owned));
        if self.buffered.len() < ROWS_TO_FIT {
            Ok(())
        } else {
            self.flush(out)
        }
    }

    pub(super) fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.buffered.is_empty() {
            return Ok(());
        }
        self.has_printed_headings = true;
        self.widen(HEADINGS);
        row(out, &self.widths, &HEADINGS)?;
        for cells in self.buffered.drain(..) {
            row(out, &self.widths, &cells.each_ref().map(String::as_str))?;
        }
        Ok(())
    }

    fn widen(&mut self, cells: [&str; 8]) {
        for (width, cell) in self.widths.iter_mut().zip(cells) {
            // The length in bytes is a cheap upper bound on the number of characters.
            if cell.len() > *width {
                *width = cell.chars().count().clamp(*width, MAX_COLUMN_WIDTH);
            }
        }
    }
}

fn cells<'a>(record: &'a StoredRecord<'_>) -> [Cow<'a, str>; 8] {
    let text = |key| record.text(key).unwrap_or_default();
    let type_name = || record.type_name().unwrap_or_default();
    let (request, verdict, mut detail) = match record.record_type() {
        Some(RecordType::Decision) => {
            let verdict = first_text(
                record,
                &[key_of!(Decision, reason), key_of!(Decision, decision)],
            );
            (target(record), verdict, decision_detail(record))
        }
        Some(RecordType::Outcome) => {
            let outcome = text(key_of!(Outcome, outcome));
            ("  outcome".into(), outcome, outcome_detail(record))
        }
        Some(RecordType::Start | RecordType::Reload) => {
            ("".into(), type_name(), load_detail(record))
        }
        _ => ("".into(), type_name(), other_pairs(record.root())),
    };
    for note in record.notes() {
        detail.truncate(detail.trim_end().len());
        if !detail.is_empty() {
            detail.push_str("  ");
        }
        detail.push_str(&format!("{}: {}", note.heading.to_lowercase(), note.text));
    }
    [
        record.time().unwrap_or_default(),
        call_id(record),
        text(key_of!(ServerFields, server)),
        text(key_of!(CallerFields, user)),
        text(key_of!(CallerFields, agent)),
        request,
        verdict,
        detail.into(),
    ]
}

fn decision_detail(decision: &StoredRecord<'_>) -> String {
    let mut parts = Vec::new();
    let reason = decision.text(key_of!(Decision, reason)).unwrap_or_default();
    if PROTOCOL_FAULTS.contains(&&*reason) {
        let client_keys = [
            key_of!(Decision, protocol),
            key_of!(CallerFields, client),
            key_of!(Decision, client_name),
            key_of!(Decision, client_version),
        ];
        parts.push(named_pairs(decision.root(), &client_keys));
    }
    let explanation_keys = [
        key_of!(Decision, rule),
        key_of!(Decision, cause),
        key_of!(Decision, detail),
    ];
    parts.push(first_text(decision, &explanation_keys).into_owned());
    parts.extend(values(decision));
    if let Some(unverified) = decision.root().get(key_of!(Decision, unverified)) {
        // These are the names of a token's claims, so no record declares them.
        let claims = named_pairs(unverified, &["iss", "aud", "sub"]);
        if !claims.is_empty() {
            parts.push(format!("(unverified: {claims})"));
        }
    }
    parts.push(named_pairs(decision.root(), &[key_of!(Decision, endpoint)]));
    parts.retain(|part| !part.is_empty());
    parts.join("  ")
}

/// Describes a `start` or a `reload`, with the beginning of each policy's digest.
fn load_detail(record: &StoredRecord<'_>) -> String {
    let keys = [
        key_of!(Start, version),
        key_of!(Reload, result),
        key_of!(Reload, detail),
    ];
    let mut detail = named_pairs(record.root(), &keys);
    if let Some(policies) = record.root().get(key_of!(Start, policies)) {
        for (server, digest) in policies.members() {
            let digest = digest.text().unwrap_or_default();
            detail.push_str(&format!("  {server}:{digest:.12}"));
        }
    }
    detail
}
