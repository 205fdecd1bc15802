//! `mcp-pep keys`: makes, lists, rotates and drops the gateway's own keys.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use jiff::{Span, SpanRelativeTo};
use mcp_pep_auth::keys::{ALGORITHMS, AddedKey, AddedSecret, KeyKind, Keys, KeysToDrop};
use mcp_pep_server::Storage;
use serde_json::json;

use crate::config_file::ConfigFile;
use crate::output::{stdout, table};

const SECRET_DROP_EFFECTS: &str = "\
Dropping a secret invalidates everything that it encrypted: sessions, tasks, console sign-ins,
issued tokens, registered clients, stored credentials, and the arguments of pending approvals.
Budgets, labels, known values, handles and blocks remain, and the trail can still be searched.";
const SIGNING_KEY_DROP_EFFECTS: &str = "\
Dropping a signing key takes it out of the key set. Reload each gateway, so that it discards the
tokens that it signed with that key. A server trusts the key until it fetches the key set again.";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a keys file for replicas to share. A file that exists is left alone
    Init {
        /// Where to write it
        #[arg(long, value_name = "FILE", default_value = "keys.json")]
        out: PathBuf,
    },
    /// Show each key's id, state and date, and nothing that is secret
    List {
        #[command(flatten)]
        location: Location,
        /// Print one JSON object for each key
        #[arg(long)]
        json: bool,
    },
    /// Add a key for upstream tokens, a secret or an audit key. Running gateways read it within a second
    Rotate(Rotation),
    /// Drop secrets or signing keys that are not current, such as after a leak
    #[command(after_help = format!("{SECRET_DROP_EFFECTS}\n\n{SIGNING_KEY_DROP_EFFECTS}"))]
    Drop(DropOptions),
}

#[derive(Args)]
pub(crate) struct Location {
    #[command(flatten)]
    config: ConfigFile,
    /// This keys file, instead of the configuration's
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Rotation {
    #[command(flatten)]
    location: Location,
    /// Rotate the keys for upstream tokens. This is the default without --secret and --audit
    #[arg(long)]
    signing: bool,
    /// Rotate the secret that encrypts ids, cookies and stored credentials, and makes pseudonyms
    #[arg(long)]
    secret: bool,
    /// Rotate the key that signs the audit trail. The new key is used immediately
    #[arg(long)]
    audit: bool,
    /// Rotate only this algorithm's signing key [default: every algorithm that has a key]
    #[arg(long, value_parser = PossibleValuesParser::new(ALGORITHMS))]
    alg: Option<String>,
    /// How long to wait before using the new key. Allow time for the file to reach every replica, and for servers' cached key sets to expire
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = lead_time)]
    after: Duration,
}

#[derive(Args)]
pub(crate) struct DropOptions {
    #[command(flatten)]
    location: Location,
    /// A key's id, as `keys list` shows it. Write `--` before an id that starts with `-`
    #[arg(value_name = "ID", required_unless_present = "old")]
    ids: Vec<String>,
    /// Drop every secret and signing key that `keys list` shows as old
    #[arg(long, conflicts_with = "ids")]
    old: bool,
}

fn lead_time(text: &str) -> Result<Duration, &'static str> {
    let expected = "expected a time such as 0s, 90m or 7d";
    let span: Span = text.parse().map_err(|_| expected)?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours());
    Duration::try_from(signed.map_err(|_| expected)?).map_err(|_| expected)
}

impl Location {
    fn path(&self) -> anyhow::Result<PathBuf> {
        match &self.file {
            Some(file) => Ok(file.clone()),
            None => Ok(Storage::load(&self.config.config)?.keys_file),
        }
    }
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Init { out } => {
            Keys::create(out)?;
            writeln!(
                stdout(),
                "wrote {}; keep it secret, and keep a copy",
                out.display()
            )?;
        }
        Command::List { location, json } => list(&location.path()?, *json)?,
        Command::Rotate(rotation) => rotate(rotation)?,
        Command::Drop(options) => drop_keys(options)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list(path: &Path, as_json: bool) -> anyhow::Result<()> {
    let mut out = stdout();
    let mut rows = vec![["KIND", "STATE", "FROM", "ID"].map(String::from)];
    for key in Keys::list(path)? {
        let kind = key.kind.name();
        let state = key.state.name();
        let from = key.from.map(|from| format!("{from:.0}"));
        if as_json {
            let line = json!({ "kind": kind, "state": state, "from": from, "id": key.id });
            writeln!(out, "{line}")?;
        } else {
            let from = from.unwrap_or_else(|| "-".into());
            rows.push([kind.into(), state.into(), from, key.id]);
        }
    }
    if !as_json {
        table(&mut out, &rows)?;
    }
    Ok(())
}

fn rotate(rotation: &Rotation) -> anyhow::Result<()> {
    let path = rotation.location.path()?;
    let shown = path.display();
    let lead_time = rotation.after;
    let mut out = stdout();
    if rotation.secret {
        let AddedSecret { id, seals_from } = Keys::rotate_secret(&path, lead_time)?;
        writeln!(
            out,
            "added the secret {id} to {shown}; the gateway encrypts with it from {seals_from:.0}"
        )?;
    }
    if rotation.audit {
        let public_key = Keys::rotate_audit_key(&path)?;
        writeln!(
            out,
            "added the audit key {public_key} to {shown}, and removed the old private key; give auditors what `mcp-pep audit key` now prints"
        )?;
    }
    let names_another_kind = rotation.secret || rotation.audit;
    if rotation.signing || rotation.alg.is_some() || !names_another_kind {
        for AddedKey {
            algorithm,
            id,
            signs_from,
        } in Keys::rotate(&path, rotation.alg.as_deref(), lead_time)?
        {
            writeln!(
                out,
                "added the {algorithm} key {id} to {shown}; it signs from {signs_from:.0}"
            )?;
        }
    }
    Ok(())
}

fn drop_keys(options: &DropOptions) -> anyhow::Result<()> {
    let path = options.location.path()?;
    let shown = path.display();
    let selection = if options.old {
        KeysToDrop::Old
    } else {
        KeysToDrop::Ids(&options.ids)
    };
    let dropped = Keys::drop_keys(&path, selection)?;
    let mut out = stdout();
    if dropped.is_empty() {
        writeln!(
            out,
            "{shown} has no old secret or signing key, so nothing was dropped"
        )?;
    }
    for key in &dropped {
        let id = &key.id;
        match &key.kind {
            KeyKind::Secret => writeln!(out, "dropped the secret {id} from {shown}")?,
            kind => writeln!(out, "dropped the {} key {id} from {shown}", kind.name())?,
        }
    }
    if dropped.iter().any(|key| key.kind == KeyKind::Secret) {
        writeln!(out, "\n{SECRET_DROP_EFFECTS}")?;
    }
    if dropped
        .iter()
        .any(|key| matches!(key.kind, KeyKind::Signing { .. }))
    {
        writeln!(out, "\n{SIGNING_KEY_DROP_EFFECTS}")?;
    }
    Ok(())
}
