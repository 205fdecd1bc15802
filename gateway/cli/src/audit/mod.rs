//! `mcp-pep audit`.

mod members;
mod search;
mod shadow;
mod show;
mod table;
mod verify;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use mcp_pep_audit::reader::TrailReader;
use mcp_pep_auth::keys::Keys;
use mcp_pep_server::Storage;

use crate::ConfigFile;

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
    /// Print the public key that verifies the trail
    Key(ConfigFile),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Search(options) => search::run(&options),
        Command::Show(options) => show::run(&options),
        Command::Verify(options) => verify::run(&options),
        Command::Key(file) => {
            writeln!(io::stdout(), "{}", keys(&file)?.audit_public_key())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn keys(file: &ConfigFile) -> anyhow::Result<Keys> {
    Ok(Keys::load(&Storage::load(&file.config)?.keys_file)?)
}

#[derive(Args)]
struct Location {
    #[command(flatten)]
    file: ConfigFile,
    /// Read the trail in this folder, instead of the configuration's
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl Location {
    fn trail(&self) -> anyhow::Result<TrailReader> {
        let folder = match &self.dir {
            Some(folder) => folder.clone(),
            None => Storage::load(&self.file.config)?.audit_dir(),
        };
        Ok(TrailReader::open(&folder)?)
    }
}

/// A progress bar on a terminal's standard error, once a run has lasted long enough to need one.
struct Progress {
    started: Instant,
    total: u64,
    read: u64,
    bar: Option<ProgressBar>,
}

impl Progress {
    fn new(trail: &TrailReader) -> Self {
        Self {
            started: Instant::now(),
            total: trail.size(),
            read: 0,
            bar: None,
        }
    }

    fn advance(&mut self, bytes: u64) {
        let before = self.read;
        self.read += bytes;
        if before >> 20 != self.read >> 20 && self.started.elapsed() > Duration::from_millis(500) {
            let style =
                || ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left");
            let bar = || {
                ProgressBar::new(self.total)
                    .with_style(style().unwrap_or_else(|_| ProgressStyle::default_bar()))
            };
            self.bar.get_or_insert_with(bar).set_position(self.read);
        }
    }

    /// Takes the bar off the screen, as is due before anything else is printed there.
    fn hide(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            self.started = Instant::now();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.hide();
    }
}
