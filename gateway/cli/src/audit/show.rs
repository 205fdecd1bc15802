use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use mcp_pep_audit::reader::{Filter, StoredRecord, TrailReader};
use mcp_pep_wire::json::Value;

use super::table::pairs;
use super::{Location, Progress};
use crate::output::row;

/// A decision's members, in the order and under the names that the story gives them.
const STORY: [(&str, &str); 25] = [
    ("time", "When"),
    ("server", "Server"),
    ("method", "Method"),
    ("tool", "Tool"),
    ("prompt", "Prompt"),
    ("resource", "Resource"),
    ("user", "User"),
    ("issuer", "Issuer"),
    ("client", "Client"),
    ("agent", "Agent"),
    ("delegation", "Delegated by"),
    ("workload", "Workload"),
    ("address", "From"),
    ("origin", "Origin"),
    ("protocol", "Protocol"),
    ("client_name", "Calls itself"),
    ("client_version", "Its version"),
    ("session", "Session"),
    ("trace_id", "Trace"),
    ("decision", "Decision"),
    ("reason", "Reason"),
    ("cause", "Cause"),
    ("detail", "Detail"),
    ("rule", "Rule"),
    ("policy", "Policy"),
];

#[derive(Args)]
pub(crate) struct Options {
    /// From a refusal's `call_id`, a span or a search
    call_id: String,
    #[command(flatten)]
    location: Location,
    /// Print the call's records as they are stored
    #[arg(long)]
    json: bool,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let trail = options.location.trail()?;
    let (mut filter, mut records, mut progress) =
        (Filter::default(), Vec::new(), Progress::new(&trail));
    filter.require(&["call_id"], &options.call_id);
    trail.search(&filter, &mut |bytes| progress.advance(bytes), |record| {
        let is_last = record.is("outcome") || record.text("decision").as_deref() == Some("deny");
        records.push(record.into_owned());
        Ok(!is_last)
    })?;
    drop(progress);
    anyhow::ensure!(
        !records.is_empty(),
        "the trail has no record of the call {}",
        options.call_id
    );
    let mut out = io::stdout().lock();
    if options.json {
        records
            .iter()
            .try_for_each(|record| writeln!(out, "{}", record.root().raw()))?;
    } else {
        tell(&mut out, &trail, &records)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn tell(out: &mut impl Write, trail: &TrailReader, records: &[StoredRecord<'_>]) -> io::Result<()> {
    let mut line = |label: &str, text: &str| row(out, &[12], &[label, text]);
    for record in records {
        if record.is("outcome") {
            line(
                "Outcome",
                &format!(
                    "{} {}",
                    record.text("outcome").unwrap_or_default(),
                    response_kind(record)
                ),
            )?;
            continue;
        }
        line("Call", &record.text("call_id").unwrap_or_default())?;
        for (label, value) in STORY
            .iter()
            .filter_map(|(key, label)| Some((label, record.root().get(key)?)))
        {
            line(label, &value.text().unwrap_or(value.raw().into()))?;
        }
        record.text("policy").iter().try_for_each(|digest| {
            line("Its text", &trail.policy_path(digest).to_string_lossy())
        })?;
        values(record).try_for_each(|value| line("Value", &value))?;
        for (key, label) in [
            ("unverified", "Unverified"),
            ("approval", "Approval"),
            ("shadow", "Shadow"),
        ] {
            record
                .root()
                .get(key)
                .iter()
                .try_for_each(|object| line(label, &pairs(*object, &[])))?;
        }
    }
    if records
        .last()
        .is_some_and(|last| last.text("decision").as_deref() == Some("allow"))
    {
        line(
            "Outcome",
            "not recorded: the call is still running, or the gateway was killed",
        )?;
    }
    Ok(())
}

/// Each as `name=value`. A pseudonym is marked with `~`.
pub(super) fn values<'a>(record: &'a StoredRecord<'_>) -> impl Iterator<Item = String> + 'a {
    record
        .root()
        .get("values")
        .into_iter()
        .flat_map(Value::elements)
        .map(|value| {
            let text = |key| value.get(key).and_then(Value::text);
            let shown = text("clear")
                .or(text("masked"))
                .unwrap_or_else(|| format!("~{}", text("pseudonym").unwrap_or_default()).into());
            format!(
                "{}={shown}",
                text("name").unwrap_or_default().trim_start_matches("args.")
            )
        })
}

/// How long an outcome took, and whatever else it says.
pub(super) fn response_kind(outcome: &StoredRecord<'_>) -> String {
    let milliseconds = |key| {
        outcome
            .number(key)
            .map(|micros| format!("{}.{} ms", micros / 1000, micros % 1000 / 100))
    };
    let upstream = milliseconds("upstream_us")
        .map(|time| format!(" (upstream {time})"))
        .unwrap_or_default();
    let details = pairs(
        outcome.root(),
        &["reason", "code", "status", "sent", "session"],
    );
    format!(
        "in {}{upstream} {details}",
        milliseconds("duration_us").unwrap_or_default()
    )
}
