use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgGroup, Args};
use mcp_pep_auth::keys::Signer;
use mcp_pep_server::Config;

use super::hints::{all_hints, print_hints};
use super::pin::{Approver, read_server};
use super::scaffold::{DEVELOPMENT_KEY, Scaffold};
use super::schema::{self, FileKind};
use crate::output::{counted, table};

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

/// The files made so far. Unless all went well, they are removed again.
struct CreatedFiles(Vec<PathBuf>);

impl CreatedFiles {
    fn create(&mut self, path: PathBuf, text: &str, mode: u32) -> anyhow::Result<()> {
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
        self.0.push(path);
        Ok(file.write_all(text.as_bytes())?)
    }
}

impl Drop for CreatedFiles {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|path| _ = std::fs::remove_file(path));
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
    let (mut created, config_path) = (CreatedFiles(Vec::new()), dir.join("gateway.yaml"));
    created.create(
        config_path.clone(),
        &FileKind::Gateway.with_schema_comment(&scaffold.config()),
        0o644,
    )?;
    if issuer.is_none() {
        created.create(
            dir.join(DEVELOPMENT_KEY),
            &Signer::generate_pem().context("a key cannot be made")?,
            0o600,
        )?;
    }
    let config = Config::load_for_pinning(&config_path)?;
    let mut pins = read_server(&config, super::server(&config, None)?)?;
    approver.sign(&mut pins);
    let (hints, (allowed, excluded)) = (all_hints(&pins), Scaffold::classify_tools(&pins));
    let texts = [
        ("lock.json", pins.render()),
        (
            "yaml",
            FileKind::Policy.with_schema_comment(&scaffold.policy(&allowed, &excluded)),
        ),
        (
            "test.yaml",
            FileKind::Cases.with_schema_comment(&scaffold.cases(&allowed, &excluded)),
        ),
    ];
    texts.iter().try_for_each(|(extension, text)| {
        created.create(dir.join(format!("{name}.{extension}")), text, 0o644)
    })?;
    super::load(&config_path)?;
    std::fs::create_dir_all(dir.join(schema::FOLDER))
        .context("cannot create the folder for schemas")?;
    for kind in [FileKind::Gateway, FileKind::Policy, FileKind::Cases] {
        created.create(dir.join(kind.path()), &kind.schema(), 0o644)?;
    }

    let summary = format!(
        "allows {} of {}",
        allowed.len(),
        counted(allowed.len() + excluded.len(), "tool")
    );
    let key = issuer
        .is_none()
        .then_some("signs tokens for trying things out; keep it out of git, with state/");
    let purposes = ["the gateway's settings"].into_iter().chain(key).chain([
        "what the server says of itself; read it",
        &summary,
        "the policy's tests",
    ]);
    let rows: Vec<_> = std::mem::take(&mut created.0)
        .iter()
        .zip(purposes.chain(std::iter::repeat("for your editor")))
        .map(|(path, purpose)| [format!("wrote {}", path.display()), purpose.to_owned()])
        .collect();
    let mut out = io::stdout().lock();
    table(&mut out, &rows)?;
    print_hints(&mut out, &hints)?;
    let token = if issuer.is_none() {
        "  mcp-pep token --scope tools:read    a token for your client\n"
    } else {
        ""
    };
    let url = format!("{}/{name}/mcp", config.public_url());
    let place = if dir.as_os_str().is_empty() {
        String::new()
    } else {
        format!(", in {}", dir.display())
    };
    writeln!(
        out,
        "\nNext{place}:\n  mcp-pep test                        run the policy's tests"
    )?;
    writeln!(
        out,
        "{token}  mcp-pep run                         serve {url}"
    )?;
    Ok(ExitCode::SUCCESS)
}
