//! Records as the rows of a table.

use std::borrow::Cow;
use std::io::{self, Write};

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_wire::json::Value;

use super::show::{response_kind, values};
use crate::output::row;

const HEADINGS: [&str; 8] = [
    "TIME", "CALL", "SERVER", "USER", "AGENT", "REQUEST", "VERDICT", "DETAIL",
];
const ROWS_TO_FIT: usize = 100;
const WIDEST_COLUMN: usize = 40;
/// Refusals that the client's software is to blame for, so their rows say which it is.
const PROTOCOL_FAULTS: [&str; 4] = [
    "unsupported_version",
    "header_mismatch",
    "malformed",
    "unknown_method",
];

/// The first rows are held back, so that the columns fit them. The rest are printed as they come.
#[derive(Default)]
pub(super) struct Table {
    held: Vec<[String; 8]>,
    widths: [usize; 7],
    has_begun: bool,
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
        if self.has_begun {
            return row(out, &self.widths, &texts);
        }
        self.held.push(cells.map(Cow::into_owned));
        if self.held.len() < ROWS_TO_FIT {
            Ok(())
        } else {
            self.print_held(out)
        }
    }

    pub(super) fn print_held(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        self.has_begun = true;
        self.widen(HEADINGS);
        row(out, &self.widths, &HEADINGS)?;
        self.held
            .drain(..)
            .try_for_each(|cells| row(out, &self.widths, &cells.each_ref().map(String::as_str)))
    }

    fn widen(&mut self, cells: [&str; 8]) {
        for (width, cell) in self
            .widths
            .iter_mut()
            .zip(cells)
            .filter(|(width, cell)| cell.len() > **width)
        {
            *width = cell.chars().count().clamp(*width, WIDEST_COLUMN);
        }
    }
}

fn cells<'a>(record: &'a StoredRecord<'_>) -> [Cow<'a, str>; 8] {
    let text = |key| record.text(key).unwrap_or_default();
    let first = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| record.text(key))
            .unwrap_or_default()
    };
    let (request, verdict, detail) = match &*text("type") {
        "decision" => {
            let claims = record
                .root()
                .get("unverified")
                .map(|claims| pairs(claims, &["iss", "aud", "sub"]));
            let claims = claims
                .filter(|claims| !claims.is_empty())
                .map(|claims| format!("(unverified: {claims})"));
            let is_protocol_fault = PROTOCOL_FAULTS.contains(&&*text("reason"));
            let speaker = is_protocol_fault.then(|| {
                pairs(
                    record.root(),
                    &["protocol", "client", "client_name", "client_version"],
                )
            });
            let parts = speaker
                .into_iter()
                .chain([first(&["rule", "cause", "detail"]).into_owned()])
                .chain(values(record))
                .chain(claims);
            let detail = parts
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("  ");
            (
                first(&["tool", "prompt", "resource", "method"]),
                first(&["reason", "decision"]),
                detail,
            )
        }
        "outcome" => (
            Cow::from("  outcome"),
            text("outcome"),
            response_kind(record),
        ),
        "start" | "reload" => {
            let policies = record
                .root()
                .get("policies")
                .into_iter()
                .flat_map(Value::members);
            let digests = policies.map(|(server, digest)| {
                format!("  {server}:{:.12}", digest.text().unwrap_or_default())
            });
            let detail = pairs(record.root(), &["version", "result", "detail"])
                + &digests.collect::<String>();
            (Cow::from(""), text("type"), detail)
        }
        _ => (Cow::from(""), text("type"), pairs(record.root(), &[])),
    };
    [
        text("time"),
        text("call_id"),
        text("server"),
        text("user"),
        text("agent"),
        request,
        verdict,
        detail.into(),
    ]
}

/// `key=value` for the members named, or with none named for all that no column shows.
pub(super) fn pairs(object: Value<'_>, named: &[&str]) -> String {
    const SHOWN_ELSEWHERE: [&str; 9] = [
        "v", "seq", "time", "type", "hash", "call_id", "server", "user", "agent",
    ];
    let members = object.members().filter(|(key, _)| {
        if named.is_empty() {
            !SHOWN_ELSEWHERE.contains(&&**key)
        } else {
            named.contains(&&**key)
        }
    });
    members
        .map(|(key, value)| format!("{key}={}", value.text().unwrap_or(value.raw().into())))
        .collect::<Vec<_>>()
        .join(" ")
}
