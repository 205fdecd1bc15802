//! `mcp-pep init`: inspects a server, and writes the first files for it.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgGroup, Args};
use mcp_pep_auth::keys::Signer;
use mcp_pep_policy::pins::Pins;
use mcp_pep_server::Config;

use super::hints::{all_hints, print_hints};
use super::pin::{Approver, read_server};
use super::scaffold::{DEVELOPMENT_KEY, Scaffold};
use super::schema::{self, FileKind};
use crate::output::{counted, table};

const PUBLIC_MODE: u32 = 0o644;
const SECRET_MODE: u32 = 0o600;

#[derive(Args)]
#[command(group = ArgGroup::new("server").required(true))]
pub(crate) struct Options {
    /// The running server's MCP endpoint
    #[arg(long, value_name = "URL", group = "server")]
    upstream: Option<String>,
    /// Or, after `--`, the command of a server that speaks over stdio
    #[arg(last = true, group = "server")]
    command: Vec<String>,
    /// Who issues callers' tokens; without one, a development key is made
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The server's name, in its URL and its files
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

/// The files made so far, each with its purpose. They are removed on drop, unless they are kept.
#[derive(Default)]
struct CreatedFiles(Vec<(PathBuf, String)>);

impl CreatedFiles {
    fn create(
        &mut self,
        path: PathBuf,
        text: &str,
        mode: u32,
        purpose: &str,
    ) -> anyhow::Result<()> {
        anyhow::ensure!(
            !path.exists(),
            "{} is already there; --dir names another folder",
            path.display()
        );
        let file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&path);
        let mut file = file.with_context(|| format!("cannot create {}", path.display()))?;
        self.0.push((path, purpose.to_owned()));
        Ok(file.write_all(text.as_bytes())?)
    }

    /// Keeps the files, and returns a row for each.
    fn keep(mut self) -> Vec<[String; 2]> {
        let mut rows = Vec::new();
        for (path, purpose) in self.0.drain(..) {
            rows.push([format!("wrote {}", path.display()), purpose]);
        }
        rows
    }
}

impl Drop for CreatedFiles {
    fn drop(&mut self) {
        for (path, _) in &self.0 {
            std::fs::remove_file(path).ok();
        }
    }
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    mcp_pep_server::init_log();
    let Options {
        upstream,
        command,
        issuer,
        name,
        listen,
        dir,
        approver,
    } = options;
    let scaffold = Scaffold {
        name,
        listen: *listen,
        upstream: upstream.as_deref(),
        command,
        issuer: issuer.as_deref(),
    };
    std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let dir = dir.strip_prefix(".").unwrap_or(dir);
    let mut created = CreatedFiles::default();
    let config_path = dir.join("gateway.yaml");
    let text = FileKind::Gateway.with_schema_comment(&scaffold.config());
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
    create_server_files(&mut created, dir, &scaffold, &proposal.pins)?;
    super::load(&config_path)?;
    create_schemas(&mut created, dir)?;

    let mut out = io::stdout().lock();
    table(&mut out, &created.keep())?;
    print_hints(&mut out, &all_hints(&proposal.pins))?;
    proposal.print_notes(&mut out)?;
    let url = format!("{}/{name}/mcp", config.public_url());
    print_next_steps(&mut out, dir, &url, issuer.is_none())?;
    Ok(ExitCode::SUCCESS)
}

/// Creates the lock file, the first policy and its tests.
fn create_server_files(
    created: &mut CreatedFiles,
    dir: &Path,
    scaffold: &Scaffold<'_>,
    pins: &Pins,
) -> anyhow::Result<()> {
    let path = |extension: &str| dir.join(format!("{}.{extension}", scaffold.name));
    let purpose = "what the server says of itself; read it";
    created.create(path("lock.json"), &pins.render(), PUBLIC_MODE, purpose)?;

    let (allowed, excluded) = Scaffold::classify_tools(pins);
    let policy = FileKind::Policy.with_schema_comment(&scaffold.policy(&allowed, &excluded));
    let tools = counted(allowed.len() + excluded.len(), "tool");
    let purpose = format!("allows {} of {tools}", allowed.len());
    created.create(path("yaml"), &policy, PUBLIC_MODE, &purpose)?;

    let cases = FileKind::Cases.with_schema_comment(&scaffold.cases(&allowed, &excluded));
    created.create(path("test.yaml"), &cases, PUBLIC_MODE, "the policy's tests")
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
    writeln!(out, "  mcp-pep run                         serve {url}")
}
