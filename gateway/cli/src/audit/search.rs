use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use clap::builder::PossibleValuesParser;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use mcp_pep_audit::reader::{Filter, StoredRecord};
use mcp_pep_audit::record::{
    CallerFields, Decision, Outcome, OutcomeKind, Record, RecordType, ServerFields, Verdict, key_of,
};

use super::members::{call_id, has_verdict};
use super::table::Table;
use super::{Location, Progress, keys};
use crate::output::note;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    location: Location,
    /// From this time on: 2027-01-01T18:00:00+01:00, a UTC date or time, or an age such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// The person or service that the call was made for
    #[arg(long)]
    user: Option<String>,
    /// The agent that made the call
    #[arg(long)]
    agent: Option<String>,
    /// The token's client, or the name that the client gave itself
    #[arg(long)]
    client: Option<String>,
    /// The server's name in the configuration
    #[arg(long)]
    server: Option<String>,
    /// A tool's or prompt's name
    #[arg(long)]
    tool: Option<String>,
    /// An MCP method, such as resources/read
    #[arg(long)]
    method: Option<String>,
    /// allow, deny, or a refusal's reason such as unauthenticated
    #[arg(long, visible_alias = "reason")]
    decision: Option<String>,
    /// How an allowed call ended
    #[arg(long, value_parser = PossibleValuesParser::new(OutcomeKind::NAMES))]
    outcome: Option<String>,
    /// The protocol version that the request spoke or asked for
    #[arg(long, value_name = "VERSION")]
    protocol: Option<String>,
    /// The rule or limit that decided
    #[arg(long)]
    rule: Option<String>,
    /// A trace id, in 32 hex digits
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// A session, as records name it
    #[arg(long)]
    session: Option<String>,
    /// Only records of this type
    #[arg(long = "type", value_name = "TYPE", value_parser = PossibleValuesParser::new(Record::TYPES))]
    kind: Option<String>,
    /// A value that a rule read, also where only its pseudonym is stored; may be repeated
    #[arg(long = "arg", value_name = "NAME=VALUE")]
    arguments: Vec<String>,
    /// A resource's whole URI
    #[arg(long)]
    uri: Option<String>,
    /// Sum up what the shadow policy would have decided differently
    #[arg(long, conflicts_with_all = ["outcome", "kind"])]
    shadow: bool,
    /// Print the records as they are stored, one to a line
    #[arg(long)]
    json: bool,
}

fn time(text: &str) -> Result<Timestamp, String> {
    let in_utc = || {
        text.parse::<civil::DateTime>()?
            .to_zoned_datetime(TimeZone::UTC)
            .map(|time| time.timestamp())
    };
    let ago = || {
        Timestamp::now()
            .to_zoned_datetime(TimeZone::UTC)
            .checked_sub(text.parse::<Span>()?.abs())
            .map(|time| time.timestamp())
    };
    let parsed = text.parse().or_else(|_| in_utc()).or_else(|_| ago());
    parsed.map_err(|_: jiff::Error| {
        "expected a time such as 2027-01-01 or 2027-01-01T18:00:00Z, or an age such as 2h".into()
    })
}

impl Options {
    fn filter(&self) -> anyhow::Result<Filter> {
        let mut filter = Filter::between(self.since, self.until);
        let fields: [(&[&str], _); 11] = [
            (&[key_of!(CallerFields, user)], &self.user),
            (&[key_of!(CallerFields, agent)], &self.agent),
            (
                &[
                    key_of!(CallerFields, client),
                    key_of!(Decision, client_name),
                ],
                &self.client,
            ),
            (&[key_of!(ServerFields, server)], &self.server),
            (
                &[key_of!(Decision, tool), key_of!(Decision, prompt)],
                &self.tool,
            ),
            (&[key_of!(Decision, method)], &self.method),
            (
                &[
                    key_of!(Decision, decision),
                    key_of!(Decision, reason),
                    key_of!(Decision, cause),
                ],
                &self.decision,
            ),
            (&[key_of!(Decision, protocol)], &self.protocol),
            (&[key_of!(Decision, rule)], &self.rule),
            (&[key_of!(Decision, trace_id)], &self.trace),
            (&[key_of!(Decision, session)], &self.session),
        ];
        for (keys, text) in fields {
            text.iter().for_each(|text| filter.require(keys, text));
        }
        if self.arguments.is_empty() && self.uri.is_none() {
            return Ok(filter);
        }
        let keys =
            keys(&self.location.file).context("searching by value needs the gateway's keys")?;
        for argument in &self.arguments {
            let (name, value) = argument.split_once('=').context("--arg takes NAME=VALUE")?;
            filter.require_value(name, value, &keys);
        }
        if let Some(typed) = &self.uri {
            let uri = mcp_pep_policy::Uri::parse(typed)
                .context("--uri is not of the form that rules accept")?;
            filter.require(
                &[key_of!(Decision, uri), key_of!(Decision, subscriptions)],
                &keys.pseudonym(uri.as_str()),
            );
        }
        Ok(filter)
    }
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let (filter, trail) = (options.filter()?, options.location.trail()?);
    let (progress, on_terminal) = (
        RefCell::new(Progress::new(&trail)),
        io::stdout().is_terminal(),
    );
    let (mut out, mut count) = (
        BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        0_u64,
    );
    let mut table = Table::default();
    let mut print = |record: &StoredRecord<'_>| {
        let is_wanted = options.kind.as_deref().map_or(
            options.json || record.record_type() != Some(RecordType::Checkpoint),
            |kind| record.is(kind),
        );
        if !is_wanted {
            return Ok(());
        }
        if on_terminal {
            progress.borrow_mut().hide();
        }
        count += 1;
        if options.json {
            writeln!(out, "{}", record.root().raw())?;
        } else {
            table.add(&mut out, record)?;
        }
        if on_terminal { out.flush() } else { Ok(()) }
    };
    // With --outcome, a decision waits here until its call has ended.
    let mut running = HashMap::new();
    let mut summary = options.shadow.then(super::shadow::Summary::default);
    let found = |record: StoredRecord<'_>| {
        if let Some(summary) = &mut summary {
            summary.add(&record);
            return Ok(true);
        }
        let Some(wanted) = options.outcome.as_deref() else {
            return print(&record).map(|()| true);
        };
        let call_id = call_id(&record).into_owned();
        if has_verdict(&record, Verdict::Allow) {
            running.insert(call_id, record.into_owned());
        } else if let Some(outcome) = record.text(key_of!(Outcome, outcome)) {
            let decision = running.remove(&call_id);
            if outcome == wanted {
                decision.iter().chain([&record]).try_for_each(&mut print)?;
            }
        }
        Ok(true)
    };
    let searched = trail.search(
        &filter,
        &mut |bytes| progress.borrow_mut().advance(bytes),
        found,
    );
    drop(progress);
    table.flush(&mut out)?;
    summary
        .iter()
        .try_for_each(|summary| summary.print(&mut out, options.json))?;
    out.flush()?;
    let unreadable = searched?;
    if count == 0 && !options.shadow {
        note("no record matches");
        if let Some(word) = options
            .decision
            .as_deref()
            .filter(|word| !Verdict::NAMES.contains(word))
        {
            note(&format!(
                "`{word}` was taken for a refusal's reason; the decisions are `allow` and `deny`"
            ));
        }
    }
    anyhow::ensure!(
        unreadable == 0,
        "{unreadable} lines of the trail are not records; run `mcp-pep audit verify`"
    );
    Ok(ExitCode::SUCCESS)
}
