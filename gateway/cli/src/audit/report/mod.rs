//! `mcp-pep audit report`: who used what, refusals by rule, and rules that nothing used.

mod csv;
mod fields;
mod table;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Args;
use mcp_pep_audit::report::{Report, ReportSettings, RuleUsage};
use mcp_pep_server::Config;
use mcp_pep_wire::json::ObjectWriter;

use super::{Location, PeriodOptions, Progress, ensure_all_read};
use crate::output::note;
use table::Tables;

const BUFFER_BYTES: usize = 1 << 16;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    period: PeriodOptions,
    /// Only this server
    #[arg(long)]
    server: Option<String>,
    /// How many of the largest rows each table of counts shows
    #[arg(long, value_name = "ROWS", default_value_t = 20, conflicts_with_all = ["json", "csv"])]
    top: u16,
    /// Print every row, as one JSON object per line
    #[arg(long)]
    json: bool,
    /// Print every row, as CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let trail = options.location.trail()?;
    let mut settings = ReportSettings {
        period: options.period.period(),
        server: options.server.clone(),
        ..ReportSettings::default()
    };
    add_rules(&mut settings, options);
    let has_rules = !settings.rules.is_empty();
    let mut progress = Progress::new(&trail);
    let report = Report::read(&trail, settings, &mut |bytes| progress.advance(bytes))?;
    progress.hide();

    let unreadable = report.unreadable;
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    if options.json {
        let mut object = ObjectWriter::default();
        report.for_each_row(|row| {
            fields::write_json(&row, object.clear());
            writeln!(out, "{{{}}}", object.members())
        })?;
    } else if options.csv {
        csv::write_header(&mut out)?;
        report.for_each_row(|row| csv::write_row(&mut out, &row))?;
    } else {
        let mut tables = Tables::new(options.top.into());
        report.for_each_row(|row| {
            tables.add(&row);
            Ok(())
        })?;
        tables.print(&mut out, has_rules)?;
    }
    out.flush()?;
    ensure_all_read(unreadable)?;
    Ok(ExitCode::SUCCESS)
}

/// The counts need no policy, so a report goes on without the policies that do not load.
fn add_rules(settings: &mut ReportSettings, options: &Options) {
    let path = &options.location.file.config;
    let Ok(config) = Config::load(path) else {
        let path = path.display();
        return note(&format!(
            "rules that are unused or too narrow are not listed, since {path} does not load; `mcp-pep check` says why"
        ));
    };
    let is_wanted = |name: &str| options.server.as_ref().is_none_or(|wanted| wanted == name);
    for server in &config.servers {
        if is_wanted(server.name()) {
            let rules = RuleUsage::of(server.policy());
            settings.rules.insert(server.name().to_owned(), rules);
        }
    }
    for team in &config.teams.broken {
        if is_wanted(&team.name) {
            note(&format!(
                "the unused rules of `{}` are not listed, since its files do not load",
                team.name
            ));
        }
    }
    if let Some(name) = &options.server
        && settings.rules.is_empty()
        && !config.teams.broken.iter().any(|team| team.name == *name)
    {
        note(&format!("{} has no server `{name}`", path.display()));
    }
}
