//! `mcp-pep audit verify`: checks each chain, and reports on it.

use std::io::Write;
use std::process::ExitCode;

use clap::Args;
use mcp_pep_audit::reader::{ChainReport, KeyChange, verify};
use mcp_pep_wire::visible;
use serde_json::json;

use super::location::{Location, keys};
use super::progress::Progress;
use crate::output::{exit_code, stdout};

const LOST_HEAD_CAUSES: &str =
    "the trail was cut or rewritten, or the head is older than the retention";
const OLD_KEY_CAVEAT: &str = "  the newest audit key has not signed this chain, so whoever holds an old key could have rewritten it";
const TRUNCATION_CAVEAT: &str = "
This cannot show that records were cut from a chain's end, or that a whole chain was removed.
To detect that, keep each head somewhere else and pass it as --head next time.";

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    location: Location,
    /// What `audit key` printed, or a file that holds it; may be repeated, oldest first. With this and --dir, no secret is needed
    #[arg(long = "public-key", value_name = "KEY", allow_hyphen_values = true)]
    public_keys: Vec<String>,
    /// A head hash from an earlier run, which the trail must still contain; may be repeated
    #[arg(long = "head", value_name = "HASH", allow_hyphen_values = true)]
    heads: Vec<String>,
    /// Print one JSON object for each chain
    #[arg(long)]
    json: bool,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let trail = options.location.trail()?;
    let public_keys = public_keys(options)?;
    let mut progress = Progress::new(&trail);
    let reports = verify(&trail, &public_keys, &options.heads, &mut |bytes| {
        progress.advance(bytes)
    })?;
    drop(progress);
    let is_lost = |head: &&String| {
        !reports
            .iter()
            .any(|report| report.known_heads.contains(head))
    };
    let lost: Vec<_> = options.heads.iter().filter(is_lost).collect();
    let is_intact = lost.is_empty() && reports.iter().all(|report| report.flaw.is_none());
    let mut lines = Vec::new();
    if options.json {
        lines.extend(reports.iter().map(as_json));
        for head in lost {
            lines.push(json!({ "ok": false, "missing_head": head }).to_string());
        }
    } else {
        for line in reports.iter().flat_map(describe) {
            lines.push(visible(&line).into_owned());
        }
        for head in lost {
            lines.push(format!(
                "BROKEN: no verified record has the hash {head}: {LOST_HEAD_CAUSES}"
            ));
        }
        if is_intact {
            lines.push(TRUNCATION_CAVEAT.to_owned());
        }
    }
    writeln!(stdout(), "{}", lines.join("\n"))?;
    Ok(exit_code(is_intact))
}

/// Returns the keys that were given, or else those of the keys file, one to a line.
fn public_keys(options: &Options) -> anyhow::Result<String> {
    if options.public_keys.is_empty() {
        return Ok(keys(&options.location.file)?.audit_public_keys());
    }
    let read = |key: &String| std::fs::read_to_string(key).unwrap_or_else(|_| key.clone());
    let texts: Vec<_> = options.public_keys.iter().map(read).collect();
    Ok(texts.join("\n"))
}

fn describe(report: &ChainReport) -> Vec<String> {
    let ChainReport {
        chain,
        first,
        last,
        head,
        last_time,
        signed_through,
        ..
    } = report;
    if let Some(flaw) = &report.flaw {
        return vec![
            format!(
                "chain {chain}: BROKEN at record {}: {}",
                flaw.record, flaw.what
            ),
            format!("  {}:{}", flaw.file.display(), flaw.line),
        ];
    }
    let mut lines = vec![
        format!("chain {chain}: ok, records {first} to {last}, the last at {last_time}"),
        format!("  head {head}"),
    ];
    if *first > 1 {
        lines.push(format!(
            "  the records before {first} were removed by the retention setting"
        ));
    }
    for (first, last) in &report.signed_late {
        lines.push(format!("  records {first} to {last} were signed only at the next start, so a change before then would not show"));
    }
    for KeyChange { record, time } in &report.key_changes {
        lines.push(format!(
            "  a new audit key signs from record {record}, at {time}"
        ));
    }
    if report.ends_under_old_key {
        lines.push(OLD_KEY_CAVEAT.to_owned());
    }
    if last > signed_through {
        lines.push(format!(
            "  the records after {signed_through} are chained but not yet signed, so they are not proven"
        ));
    }
    for file in &report.torn {
        let file = file.display();
        lines.push(format!(
            "  {file} ends in an incomplete line, which a crash can cause"
        ));
    }
    lines
}

fn as_json(report: &ChainReport) -> String {
    let flaw = report.flaw.as_ref();
    let flaw = flaw.map(|flaw| json!({ "record": flaw.record, "file": flaw.file.to_string_lossy(), "line": flaw.line, "what": flaw.what }));
    let ChainReport {
        chain,
        first,
        last,
        head,
        signed_through,
        signed_late,
        torn,
        ..
    } = report;
    let key_changes: Vec<_> = report
        .key_changes
        .iter()
        .map(|change| change.record)
        .collect();
    let line = json!({
        "chain": chain, "ok": flaw.is_none(), "first": first, "last": last, "head": head,
        "signed_through": signed_through, "signed_late": signed_late, "torn_lines": torn.len(), "flaw": flaw,
        "key_changes": key_changes, "ends_under_old_key": report.ends_under_old_key,
    });
    line.to_string()
}
