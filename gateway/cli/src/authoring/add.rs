//! `mcp-pep add`: what `init` does, for one more server in an existing configuration.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use mcp_pep_policy::yaml::Source;
use mcp_pep_server::{Config, upstream_token};

use super::created_files::CreatedFiles;
use super::new_server::{create_server_files, print_created};
use super::pin::Approver;
use super::proposal::read_server;
use super::scaffold::{Scaffold, Upstream};
use super::schema::FileKind;
use crate::config_file::ConfigFile;
use crate::output::{stdout, table};

#[derive(Args)]
pub(crate) struct Options {
    /// The server's name, which is used in its URL and its file names
    name: String,
    #[command(flatten)]
    upstream: Upstream,
    /// A configured issuer that the server trusts; required if there are several
    #[arg(long = "issuer", value_name = "URL")]
    issuers: Vec<String>,
    /// Send each user's own token or key to the server. Put yours in MCP_PEP_UPSTREAM_TOKEN for this command
    #[arg(long, value_name = "KIND", value_parser = ["user_oauth", "user_secret"], conflicts_with = "command")]
    credential: Option<String>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    approver: Approver,
}

/// The configuration is replaced last, so until then a failure has only new files to remove.
pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    mcp_pep_server::init_log();
    let path = &options.file.config;
    let name = &options.name;
    anyhow::ensure!(
        path.exists(),
        "there is no {}; `mcp-pep init` writes the first, and --config names another",
        path.display()
    );
    let original = Source {
        name: path.display().to_string(),
        text: fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?,
    };
    let before = Config::load_draft(path, &original.text)?;
    check_fit(options, &before)?;

    let scaffold = Scaffold::new(name, &options.upstream)?;
    let mut entry = scaffold.server_entry(&before.public_url(), &options.issuers);
    if let Some(kind) = &options.credential {
        entry.push_str(&format!("\n  credential: {kind}"));
    }
    let draft = original.with_entry("servers", &entry)?;
    let mut config = Config::load_draft_for_pinning(path, &draft)?;
    let scratch = tempfile::tempdir()?;
    config.keep_new_keys_in(scratch.path());
    let mut proposal = read_server(&config, super::server(&config, Some(name))?)?;
    options.approver.sign(&mut proposal.pins);

    let dir = path.parent().unwrap_or(Path::new(""));
    let has_schemas = dir.join(FileKind::Policy.path()).exists();
    let mut created = CreatedFiles::default();
    create_server_files(&mut created, dir, &scaffold, &proposal.pins, has_schemas)?;
    let after = Config::load_draft(path, &draft)?;
    replace(path, &original.text, &draft)
        .with_context(|| format!("cannot change {}", path.display()))?;

    let mut rows = created.keep();
    rows.push([
        format!("changed {}", path.display()),
        format!("has the server `{name}`"),
    ]);
    let mut out = stdout();
    print_created(&mut out, &rows, &proposal)?;
    print_next_steps(&mut out, &after, name)?;
    Ok(ExitCode::SUCCESS)
}

/// Finds the mistakes that the loader would report in a line that is in no file yet.
fn check_fit(options: &Options, config: &Config) -> anyhow::Result<()> {
    let name = &options.name;
    let is_taken = config.servers.iter().any(|server| server.name() == name)
        || config.teams.broken.iter().any(|team| team.name == *name);
    anyhow::ensure!(!is_taken, "there is a server `{name}` already");
    anyhow::ensure!(
        options.credential.is_none() || upstream_token().is_some(),
        "to read the server's tools, set MCP_PEP_UPSTREAM_TOKEN to a token or key of your own for it"
    );
    let issuers = config.issuer_names();
    anyhow::ensure!(
        issuers.len() == 1 || !options.issuers.is_empty(),
        "say which issuer the server trusts, with --issuer: {}",
        issuers.join(", ")
    );
    Ok(())
}

/// The file is renamed into place, so that a watching gateway never sees half of it. It keeps its
/// owner and mode, and a symbolic link to it stays one.
fn replace(path: &Path, original: &str, text: &str) -> anyhow::Result<()> {
    let path = fs::canonicalize(path)?;
    // A rename would also replace a file that this user may not write.
    let metadata = OpenOptions::new().write(true).open(&path)?.metadata()?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(text.as_bytes())?;
    fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()))
        .context("its owner cannot be kept")?;
    draft.as_file().set_permissions(metadata.permissions())?;
    draft.as_file().sync_all()?;
    anyhow::ensure!(
        fs::read_to_string(&path)? == original,
        "it was edited meanwhile; run this command again"
    );
    draft.persist(&path)?;
    Ok(())
}

fn print_next_steps(out: &mut impl Write, config: &Config, name: &str) -> io::Result<()> {
    let step = |command: &str, purpose: &str| [format!("  {command}"), purpose.to_owned()];
    let mut steps = vec![step(
        "mcp-pep check && mcp-pep test",
        "check the files, and run the policies' tests",
    )];
    if config.has_development_key() {
        let command = format!("mcp-pep token --server {name} --scope tools:read");
        steps.push(step(&command, "a token for your client"));
    }
    let purpose = format!("serve {}/{name}/mcp", config.public_url());
    steps.push(step(
        "mcp-pep run, or SIGHUP to a running gateway",
        &purpose,
    ));
    writeln!(out, "\nNext:")?;
    table(out, &steps)?;
    for endpoint in super::endpoints(config) {
        if endpoint.has_member(name) {
            writeln!(out, "\nThe endpoint `{}` serves it too.", endpoint.name())?;
        }
    }
    Ok(())
}
