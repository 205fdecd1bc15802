//! `mcp-pep audit`: the commands that read and verify the trail.

mod location;
mod members;
mod progress;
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
use location::keys;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the records that meet every filter; with no filter, all of them
    #[command(
        after_help = "Example:\n  mcp-pep audit search --since 2027-01-01 --arg patient_id=p-001"
    )]
    Search(Box<search::Options>),
    /// Tell one call's story
    Show(show::Options),
    /// Check that no record was edited, removed or reordered
    Verify(verify::Options),
    /// Print the public keys that verify the trail, oldest first
    Key(ConfigFile),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Search(options) => search::run(&options),
        Command::Show(options) => show::run(&options),
        Command::Verify(options) => verify::run(&options),
        Command::Key(file) => {
            writeln!(io::stdout(), "{}", keys(&file)?.audit_public_keys())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
