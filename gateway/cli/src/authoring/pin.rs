//! `mcp-pep pin`: shows how a server's definitions changed, and approves them.

use std::io::{self, BufRead, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use jiff::Timestamp;
use mcp_pep_policy::pins::Pins;
use mcp_pep_policy::yaml::Source;
use mcp_pep_server::{Config, ServerConfig};

use super::changes::show_changes;
use super::proposal::Proposal;
use crate::config_file::ConfigFile;
use crate::output::{Stdout, counted, exit_code, note, stdout};

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Only this server, instead of each one that has `pins:`
    #[arg(long)]
    server: Option<String>,
    /// Approve without asking
    #[arg(long, short)]
    yes: bool,
    /// Approve anew although nothing differs: a gateway goes on refusing a change that the server took back
    #[arg(long)]
    renew: bool,
    /// Pin only what the server lists now, and nothing that the gateway saw during a session
    #[arg(long)]
    listed_only: bool,
    #[command(flatten)]
    approver: Approver,
}

#[derive(Args)]
pub(super) struct Approver {
    /// Who approves, as the lock file and the audit trail will say [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Approver {
    pub(super) fn sign(&self, pins: &mut Pins) {
        let login = || {
            ["SUDO_USER", "USER", "LOGNAME"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok())
        };
        pins.approved_by = self
            .by
            .clone()
            .or_else(login)
            .unwrap_or_else(|| "unknown".into());
        pins.approved_at = format!("{:.0}", Timestamp::now());
    }
}

pub(super) fn read_server(config: &Config, server: &Arc<ServerConfig>) -> anyhow::Result<Proposal> {
    let token = std::env::var("MCP_PEP_TOKEN").ok();
    let read = crate::runtime::runtime()?.block_on(mcp_pep_server::inspect(
        config,
        server,
        token.as_deref(),
    ));
    read.map(Proposal::of)
        .map_err(|cause| anyhow::anyhow!("cannot read the server `{}`: {cause}", server.name()))
}

/// What the server lists, what the gateway saw besides, and what stays from the `earlier` lock file.
fn propose(
    options: &Options,
    config: &Config,
    server: &Arc<ServerConfig>,
    earlier: Option<&LockFile>,
) -> anyhow::Result<Proposal> {
    let mut proposal = read_server(config, server)?;
    let Some(earlier) = earlier else {
        return Ok(proposal);
    };
    if !options.listed_only {
        let sightings = mcp_pep_server::sightings(config, server, &earlier.text);
        match crate::runtime::runtime()?.block_on(sightings) {
            Ok(sightings) => proposal.add_sightings(sightings),
            Err(cause) => proposal.note(format!("what the gateway saw cannot be read: {cause}")),
        }
    }
    proposal.keep_from(&earlier.pins, !options.listed_only);
    Ok(proposal)
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    mcp_pep_server::init_log();
    let config = Config::load_for_pinning(&options.file.config)?;
    let servers = super::servers(&config, options.server.as_deref())?;
    let pinned: Vec<_> = servers
        .iter()
        .filter_map(|server| Some((*server, &server.pins_file.as_ref()?.path)))
        .collect();
    anyhow::ensure!(
        !pinned.is_empty(),
        "there is nothing to pin; add `pins: NAME.lock.json` to the server in {}",
        options.file.config.display()
    );
    let mut out = stdout();
    let mut all_approved = true;
    for (server, path) in pinned {
        let earlier = read_lock(path)?;
        let mut proposal = propose(options, &config, server, earlier.as_ref())?;
        let nothing = Pins::default();
        let earlier_pins = earlier.as_ref().map_or(&nothing, |lock| &lock.pins);
        let changes = show_changes(&mut out, earlier_pins, &proposal)?;
        all_approved &= !proposal.is_incomplete;
        let fresh = &mut proposal.pins;
        let subject = if changes == 0 {
            "the definitions".to_owned()
        } else {
            counted(changes, "change")
        };
        if changes == 0 && earlier.is_some() && !options.renew {
            writeln!(out, "{}: as pinned in {}", server.name(), path.display())?;
        } else if options.yes
            || confirm(
                &mut out,
                &format!("Approve {subject} of `{}`?", server.name()),
            )?
        {
            options.approver.sign(fresh);
            write_lock(path, fresh)?;
            writeln!(
                out,
                "{}: pinned in {}, approved by {}",
                server.name(),
                path.display(),
                fresh.approved_by
            )?;
            writeln!(out, "Run `mcp-pep check`, then reload the gateway.")?;
        } else {
            note("\nnothing was written; --yes approves without asking");
            all_approved = false;
        }
    }
    Ok(exit_code(all_approved))
}

struct LockFile {
    text: String,
    pins: Pins,
}

fn read_lock(path: &Path) -> anyhow::Result<Option<LockFile>> {
    let name = path.display().to_string();
    let text = match std::fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error).context(format!("cannot read {name}")),
    };
    let source = Source { name, text };
    let pins = Pins::read(&source)
        .map_err(|problem| problem.hint("restore it, or remove it to pin everything anew"))?;
    Ok(Some(LockFile {
        text: source.text,
        pins,
    }))
}

/// The file is renamed into place, so that a watching gateway never sees half of it.
fn write_lock(path: &Path, pins: &Pins) -> anyhow::Result<()> {
    let write = || {
        let path = std::path::absolute(path)?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        draft.write_all(pins.render().as_bytes())?;
        draft
            .as_file()
            .set_permissions(std::fs::Permissions::from_mode(0o644))?;
        io::Result::Ok(draft.persist(&path)?)
    };
    write()
        .map(drop)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn confirm(out: &mut Stdout, question: &str) -> io::Result<bool> {
    write!(out, "{question} [y/N] ")?;
    out.flush()?;
    // A person who cannot see the question would wait for the command, and it for them.
    if out.is_closed() && io::stdin().is_terminal() {
        return Ok(false);
    }
    let answer = io::stdin()
        .lock()
        .lines()
        .next()
        .transpose()?
        .unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
