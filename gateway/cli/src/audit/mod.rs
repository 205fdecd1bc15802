//! `mcp-pep audit`: the commands that read and verify the trail.

mod location;
mod members;
mod period;
mod progress;
mod report;
mod search;
mod shadow;
mod shadow_results;
mod show;
mod table;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Subcommand;

use crate::config_file::ConfigFile;
pub(crate) use location::Location;
use location::keys;
pub(crate) use period::PeriodOptions;
pub(crate) use progress::Progress;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the records that meet every filter; with no filter, all of them
    #[command(
        after_help = "Example:\n  mcp-pep audit search --since 2027-01-01 --arg patient_id=p-001"
    )]
    Search(Box<search::Options>),
    /// Show everything that was recorded about one call
    Show(show::Options),
    /// Summarize who used what, the refusals by rule, and the unused rules and grants
    #[command(after_help = "Example:\n  mcp-pep audit report --since 30d --csv > usage.csv")]
    Report(report::Options),
    /// Check that no record was edited, removed or reordered
    Verify(verify::Options),
    /// Print the public keys that verify the trail, oldest first
    Key(ConfigFile),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Search(options) => search::run(&options),
        Command::Show(options) => show::run(&options),
        Command::Report(options) => report::run(&options),
        Command::Verify(options) => verify::run(&options),
        Command::Key(file) => {
            writeln!(io::stdout(), "{}", keys(&file)?.audit_public_keys())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Fails if a pass over the trail met any line that is not a record.
pub(crate) fn ensure_all_read(unreadable: u64) -> anyhow::Result<()> {
    anyhow::ensure!(
        unreadable == 0,
        "{unreadable} lines of the trail are not records; run `mcp-pep audit verify`"
    );
    Ok(())
}
