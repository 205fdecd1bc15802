//! `mcp-pep pin`: shows how a server's definitions changed, and approves them.

mod approver;
mod changes;
mod differences;
mod lock_file;
mod report;
mod review;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{ArgGroup, Args};
use mcp_pep_policy::pins::{Names, Pins, Version};
use mcp_pep_server::{Config, Location, ServerConfig, upstream_token};

use super::proposal::{Proposal, read_server};
use crate::config_file::ConfigFile;
use crate::output::{Stdout, counted, exit_code, note, stdout};
pub(super) use approver::Approver;
use changes::Change;
use lock_file::LockFile;
use review::{ToolFilter, confirm};

const NOTHING_WRITTEN: &str = "\nnothing was written; --yes approves without asking";

#[derive(Args)]
#[command(group = ArgGroup::new("finish").conflicts_with_all(["next", "renew", "listed_only"]))]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Only this server, instead of each one that has `pins:`
    #[arg(long)]
    server: Option<String>,
    /// Approve without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    filter: ToolFilter,
    /// Pin the server as its next version, and keep accepting the present one
    #[arg(long)]
    next: bool,
    /// Read the next version at this URL, instead of the server's `url`
    #[arg(long, value_name = "URL", requires = "next", conflicts_with_all = ["command", "finish"])]
    upstream: Option<String>,
    /// The command that starts the next version, instead of the server's `command`. Write it after `--`
    #[arg(last = true, requires = "next", conflicts_with = "finish")]
    command: Vec<String>,
    /// After an upgrade: keep only the next version, which becomes the present one
    #[arg(long, group = "finish")]
    promote: bool,
    /// After a rollback: keep only the present version
    #[arg(long, group = "finish")]
    drop_next: bool,
    /// Drop a version without first making sure that the server is not running it
    #[arg(long, requires = "finish")]
    force: bool,
    /// Write a new approval even if nothing differs. This also lifts refusals that a gateway recorded in a store which this command cannot reach
    #[arg(long)]
    renew: bool,
    /// Pin only what the server lists now, and nothing that the gateway saw during a session
    #[arg(long)]
    listed_only: bool,
    #[command(flatten)]
    approver: Approver,
}

impl Options {
    fn location(&self) -> Option<Location> {
        match self.command.split_first() {
            Some((program, arguments)) => Some(Location::Command {
                program: program.clone(),
                arguments: arguments.to_vec(),
            }),
            None => self.upstream.clone().map(Location::Url),
        }
    }
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    mcp_pep_server::init_log();
    let mut config = Config::load_for_pinning(&options.file.config)?;
    if let Some(location) = options.location() {
        let name = only_server(options, &config)?;
        config.relocate(&name, location)?;
    }
    if options.filter.is_set() {
        only_server(options, &config)?;
    }
    let mut out = stdout();
    let mut all_approved = true;
    for pinning in pinnings(options, &config)? {
        let lock = LockFile::read(&config, pinning.server, pinning.path)?;
        all_approved &= if options.promote {
            pinning.keep_only(&mut out, lock, Version::Next)?
        } else if options.drop_next {
            pinning.keep_only(&mut out, lock, Version::Present)?
        } else {
            pinning.update(&mut out, lock)?
        };
    }
    Ok(exit_code(all_approved))
}

/// One run of the command, for one server.
struct Pinning<'a> {
    options: &'a Options,
    config: &'a Config,
    server: &'a Arc<ServerConfig>,
    path: &'a Path,
}

fn pinnings<'a>(options: &'a Options, config: &'a Config) -> anyhow::Result<Vec<Pinning<'a>>> {
    let mut pinnings = Vec::new();
    for server in super::servers(config, options.server.as_deref())? {
        if let Some(file) = &server.pins_file {
            pinnings.push(Pinning {
                options,
                config,
                server,
                path: &file.path,
            });
        }
    }
    anyhow::ensure!(
        !pinnings.is_empty(),
        "there is nothing to pin; add `pins: NAME.lock.json` to the server in {}",
        options.file.config.display()
    );
    let takes_token =
        |pinning: &&Pinning<'_>| pinning.server.backend.credential.of_user().is_some();
    anyhow::ensure!(
        upstream_token().is_none() || pinnings.iter().filter(takes_token).count() <= 1,
        "MCP_PEP_UPSTREAM_TOKEN would go to several servers; say whose it is with --server"
    );
    Ok(pinnings)
}

/// The name of the server, for the options that make sense only for one.
fn only_server(options: &Options, config: &Config) -> anyhow::Result<String> {
    match pinnings(options, config)?.as_slice() {
        [pinning] => Ok(pinning.server.name().to_owned()),
        _ => anyhow::bail!("several servers have pins; say which one with --server"),
    }
}

impl Pinning<'_> {
    /// Compares the server with its lock file, and writes the changes that are approved. Returns
    /// whether nothing is left to decide.
    fn update(&self, out: &mut Stdout, mut lock: LockFile) -> anyhow::Result<bool> {
        let options = self.options;
        anyhow::ensure!(
            lock.exists || !options.next,
            "`{}` has no lock file; pin its present version first, without --next",
            self.server.name()
        );
        let mut proposal = read_server(self.config, self.server)?;
        let version = self.version_to_update(&lock.pins, &proposal);
        // A next version starts as a copy of the present one.
        let earlier = lock.pins.version(version).unwrap_or(&lock.pins);
        if !options.listed_only {
            proposal.add_sightings(std::mem::take(&mut lock.sightings));
        }
        proposal.keep_from(earlier, !options.listed_only);
        options.filter.ensure_known(&lock.pins, &proposal.pins)?;

        let changes = changes::between(earlier, &proposal.pins, &lock.withheld);
        let (offered, mut declined): (Vec<_>, Vec<_>) = changes
            .iter()
            .partition(|change| options.filter.selects(change));
        report::print_changes(out, &offered, &proposal.pins)?;
        proposal.print_notes(out)?;
        self.warn_of_store(&lock);
        let is_complete = !proposal.is_incomplete;
        if changes.is_empty() && lock.exists && !options.renew {
            self.print_unchanged(out, &lock.pins, version)?;
            return Ok(is_complete);
        }
        if !declined.is_empty() {
            let count = counted(declined.len(), "change");
            writeln!(out, "\nThe options leave out {count}.")?;
            if offered.is_empty() {
                note("nothing was written, because the options leave out every change");
                return Ok(false);
            }
        }
        let Some(declined_by_answer) = self.review(out, &offered, &lock.pins, version)? else {
            note(NOTHING_WRITTEN);
            return Ok(false);
        };

        declined.extend(&declined_by_answer);
        let mut fresh = proposal.pins;
        for change in &declined {
            changes::revert(change, earlier, &mut fresh);
        }
        options.approver.sign(&mut fresh);
        let withheld = changes::to_withhold(&declined, &lock.pins, &lock.withheld);
        let pins = with_version(lock.pins, version, fresh, withheld);
        self.write(out, &pins, version, &which_of_two(&pins, version))?;
        Ok(is_complete && declined_by_answer.is_empty())
    }

    fn version_to_update(&self, pins: &Pins, proposal: &Proposal) -> Version {
        let listed = proposal.as_listed();
        if self.options.next && pins.distance(&listed) > 0 {
            Version::Next
        } else {
            pins.closest_version(&listed)
        }
    }

    /// Returns the changes that the person declines, or `None` if they approve nothing.
    fn review<'c>(
        &self,
        out: &mut Stdout,
        offered: &[&'c Change],
        pins: &Pins,
        version: Version,
    ) -> anyhow::Result<Option<Vec<&'c Change>>> {
        if !offered.is_empty() {
            writeln!(out)?;
        }
        if self.options.yes {
            return Ok(Some(Vec::new()));
        }
        let mut whose = format!("`{}`", self.server.name());
        if version == Version::Next || pins.next.is_some() {
            whose = format!("the {} version of {whose}", version.name());
        }
        if offered.is_empty() {
            let is_approved = confirm(out, &format!("Approve the definitions of {whose}?"))?;
            return Ok(is_approved.then(Vec::new));
        }
        let declined = review::ask_about(out, offered, &whose)?;
        Ok((declined.len() < offered.len()).then_some(declined))
    }

    /// Ends an upgrade: drops one of the two versions. Returns false if the person declines.
    fn keep_only(&self, out: &mut Stdout, lock: LockFile, kept: Version) -> anyhow::Result<bool> {
        let name = self.server.name();
        let dropped = kept.other().name();
        anyhow::ensure!(lock.exists, "`{name}` has no lock file");
        if lock.pins.next.is_none() {
            writeln!(out, "{name}: {} has only one version", self.path.display())?;
            return Ok(true);
        }
        if !self.options.force {
            let proposal = read_server(self.config, self.server)?;
            let listed = proposal.as_listed();
            let distance = |version| {
                lock.pins
                    .version(version)
                    .map(|pins| pins.distance(&listed))
            };
            anyhow::ensure!(
                distance(kept) <= distance(kept.other()),
                "`{name}` is running its {dropped} version, which would then be refused; --force drops it anyway"
            );
        }
        self.warn_of_store(&lock);
        if !self.options.yes && !confirm(out, &format!("Drop the {dropped} version of `{name}`?"))?
        {
            note(NOTHING_WRITTEN);
            return Ok(false);
        }
        let mut pins = lock.pins;
        if let Some(next) = pins.next.take()
            && kept == Version::Next
        {
            pins = *next;
        }
        pins.withheld = lock.withheld;
        // The text of an earlier lock file would bring back the findings against it.
        self.options.approver.sign(&mut pins);
        let remark = format!(
            " (kept the {} version, dropped the {dropped} one)",
            kept.name()
        );
        self.write(out, &pins, Version::Present, &remark)?;
        Ok(true)
    }

    fn warn_of_store(&self, lock: &LockFile) {
        if let Some(problem) = &lock.store_problem {
            note(&format!(
                "note: cannot tell which definitions of `{}` the gateway is refusing, because {problem}",
                self.server.name()
            ));
        }
    }

    fn print_unchanged(
        &self,
        out: &mut Stdout,
        pins: &Pins,
        version: Version,
    ) -> anyhow::Result<()> {
        let which = which_of_two(pins, version);
        let path = self.path.display();
        Ok(writeln!(
            out,
            "{}: as pinned in {path}{which}",
            self.server.name()
        )?)
    }

    /// `version` is the one that has just been approved. `remark` is printed after the file's name.
    fn write(
        &self,
        out: &mut Stdout,
        pins: &Pins,
        version: Version,
        remark: &str,
    ) -> anyhow::Result<()> {
        lock_file::write(self.path, pins)?;
        writeln!(
            out,
            "{}: pinned in {}{remark}, approved by {}",
            self.server.name(),
            self.path.display(),
            pins.version(version).unwrap_or(pins).approved_by
        )?;
        Ok(lock_file::print_next_steps(out, pins)?)
    }
}

/// Names the version, if there are two.
fn which_of_two(pins: &Pins, version: Version) -> String {
    match pins.next {
        Some(_) => format!(" (the {} version)", version.name()),
        None => String::new(),
    }
}

/// The lock file `pins`, with `fresh` as one of its versions.
fn with_version(mut pins: Pins, version: Version, mut fresh: Pins, withheld: Names) -> Pins {
    match version {
        Version::Next => pins.next = Some(Box::new(fresh)),
        Version::Present => {
            fresh.next = pins.next;
            pins = fresh;
        }
    }
    pins.withheld = withheld;
    pins
}
