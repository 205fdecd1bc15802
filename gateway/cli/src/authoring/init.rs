//! `mcp-pep init`: inspects a server, and writes the first files for it.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use mcp_pep_auth::keys::Signer;
use mcp_pep_server::Config;

use super::created_files::{CreatedFiles, PUBLIC_MODE, SECRET_MODE};
use super::new_server::{create_server_files, print_created};
use super::pin::Approver;
use super::proposal::read_server;
use super::scaffold::{DEVELOPMENT_KEY, Scaffold, Upstream};
use super::schema::{self, FileKind};

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    upstream: Upstream,
    /// The issuer of callers' tokens. Without this option, `init` creates a development key
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The server's name, which is used in its URL and its file names
    #[arg(long, default_value = "server")]
    name: String,
    /// Where the gateway will listen
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Where to write the files
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    approver: Approver,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    mcp_pep_server::init_log();
    let Options {
        upstream,
        issuer,
        name,
        listen,
        dir,
        approver,
    } = options;
    let scaffold = Scaffold::new(name, upstream)?;
    std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let dir = dir.strip_prefix(".").unwrap_or(dir);
    let mut created = CreatedFiles::default();
    let config_path = dir.join("gateway.yaml");
    anyhow::ensure!(
        !config_path.exists(),
        "{} is already there; `mcp-pep add` adds a server to it, and --dir names another folder",
        config_path.display()
    );
    let text = FileKind::Gateway.with_schema_comment(&scaffold.config(*listen, issuer.as_deref()));
    created.create(
        config_path.clone(),
        &text,
        PUBLIC_MODE,
        "the gateway's settings",
    )?;
    if issuer.is_none() {
        let key = Signer::generate_pem().context("a key cannot be made")?;
        let purpose = "signs tokens for trying things out; keep it out of git, with state/";
        created.create(dir.join(DEVELOPMENT_KEY), &key, SECRET_MODE, purpose)?;
    }
    let config = Config::load_for_pinning(&config_path)?;
    let mut proposal = read_server(&config, super::server(&config, None)?)?;
    approver.sign(&mut proposal.pins);
    create_server_files(&mut created, dir, &scaffold, &proposal.pins, true)?;
    Config::load(&config_path)?;
    create_schemas(&mut created, dir)?;

    let mut out = io::stdout().lock();
    print_created(&mut out, &created.keep(), &proposal)?;
    let url = format!("{}/{name}/mcp", config.public_url());
    print_next_steps(&mut out, dir, &url, issuer.is_none())?;
    Ok(ExitCode::SUCCESS)
}

fn create_schemas(created: &mut CreatedFiles, dir: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(dir.join(schema::FOLDER))
        .context("cannot create the folder for schemas")?;
    for kind in [FileKind::Gateway, FileKind::Policy, FileKind::Cases] {
        let path = dir.join(kind.path());
        created.create(path, &kind.schema(), PUBLIC_MODE, "for your editor")?;
    }
    Ok(())
}

fn print_next_steps(
    out: &mut impl Write,
    dir: &Path,
    url: &str,
    has_development_key: bool,
) -> io::Result<()> {
    if dir.as_os_str().is_empty() {
        writeln!(out, "\nNext:")?;
    } else {
        writeln!(out, "\nNext, in {}:", dir.display())?;
    }
    writeln!(
        out,
        "  mcp-pep test                        run the policy's tests"
    )?;
    if has_development_key {
        writeln!(
            out,
            "  mcp-pep token --scope tools:read    a token for your client"
        )?;
    }
    writeln!(
        out,
        "  mcp-pep client claude-code          the configuration for that client, or another"
    )?;
    writeln!(out, "  mcp-pep run                         serve {url}")
}
