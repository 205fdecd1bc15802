//! `mcp-pep status`: whether each part of a gateway works.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use mcp_pep_server::{Config, PartState, PartStatus, admin_address, local_status};
use reqwest::{Client, Url};

use crate::config_file::ConfigFile;
use crate::output::{counted, exit_code, note, stdout, table};
use crate::runtime::runtime;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Ask this admin listener, such as http://10.0.0.7:9090, and read no configuration
    #[arg(long, value_name = "URL", value_parser = admin_url)]
    admin: Option<Url>,
    /// Print one JSON object for each component
    #[arg(long)]
    json: bool,
}

fn admin_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http");
    url.ok_or("an admin listener speaks plain HTTP, so its URL starts with http://")
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let parts = match &options.admin {
        Some(url) => ask_gateway(url).with_context(|| format!("no gateway answers at {url}"))?,
        None => status_by_configuration(&options.file.config)?,
    };
    let mut out = stdout();
    if options.json {
        for part in &parts {
            writeln!(out, "{}", serde_json::to_string(part)?)?;
        }
    } else {
        print_table(&mut out, &parts)?;
    }
    let faults = parts.iter().filter(|part| part.state == PartState::Fault);
    let faults = faults.count();
    if faults > 0 {
        note(&counted(faults, "fault"));
    }
    Ok(exit_code(faults == 0))
}

/// Asks the gateway if it can be asked, and otherwise tries each part from this process.
fn status_by_configuration(path: &Path) -> anyhow::Result<Vec<PartStatus>> {
    let mut unanswered = None;
    if let Some(address) = admin_address(path)?.and_then(connectable) {
        match ask_gateway(&Url::parse(&format!("http://{address}"))?) {
            Ok(parts) => return Ok(parts),
            Err(error) => {
                let detail = format!("its admin listener does not answer: {}", error.root_cause());
                let name = address.to_string();
                unanswered = Some(PartStatus::new("gateway", &name, PartState::Fault, detail));
            }
        }
    }
    note("No gateway could be asked, so this command tries each part itself.");
    let mut config = Config::load(path)?;
    let scratch = tempfile::tempdir()?;
    config.keep_new_keys_in(scratch.path());
    let gateway = unanswered.unwrap_or_else(|| listener_status(config.listen()));
    if gateway.state == PartState::Fault {
        note("A server that fetches the gateway's keys may refuse it until the gateway runs.");
    }
    let mut parts = vec![gateway];
    let tried = runtime()?.block_on(local_status(&config, scratch.path()));
    parts.extend(tried?);
    Ok(parts)
}

/// Returns where this machine reaches a listener, unless the system chooses its port.
fn connectable(mut address: SocketAddr) -> Option<SocketAddr> {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    (address.port() != 0).then_some(address)
}

fn ask_gateway(admin: &Url) -> anyhow::Result<Vec<PartStatus>> {
    let client = Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .timeout(TIMEOUT)
        .build()?;
    runtime()?.block_on(async {
        let response = client.get(admin.join("/status")?).send().await?;
        let parts: Vec<PartStatus> = response.error_for_status()?.json().await?;
        anyhow::ensure!(!parts.is_empty(), "its answer is empty");
        Ok(parts)
    })
}

fn listener_status(listen: SocketAddr) -> PartStatus {
    let connection =
        connectable(listen).map(|address| TcpStream::connect_timeout(&address, TIMEOUT));
    let (state, detail) = match connection {
        Some(Ok(_)) => (
            PartState::Unknown,
            "the port is open; with `admin.listen`, the gateway reports its reloads, pins and processes",
        ),
        Some(Err(_)) => (PartState::Fault, "it is not running"),
        None => (
            PartState::Unknown,
            "the gateway's port is chosen at start; give its admin listener with --admin",
        ),
    };
    PartStatus::new("gateway", &listen.to_string(), state, detail)
}

fn print_table(out: &mut impl Write, parts: &[PartStatus]) -> io::Result<()> {
    let mut rows = vec![["STATE", "PART", "NAME", "DETAIL"].map(str::to_owned)];
    for part in parts {
        let state = match part.state {
            PartState::Ok => "ok",
            PartState::Fault => "FAULT",
            PartState::Unknown => "unknown",
        };
        rows.push([state, &part.part, &part.name, &part.detail].map(str::to_owned));
    }
    table(out, &rows)
}
