//! `upstream-demo`: runs one demo server, or the demo issuer, on its own.

use std::{
    future::pending,
    io::{Write, stdout},
    net::SocketAddr,
    process::ExitCode,
};

use clap::{ArgGroup, Args, Parser};
use mcp_pep_upstream_demo::{
    DemoClient, DemoError, DemoIssuer, DemoServer, Domain, SIGN_IN_CLIENT, Trust, serve_stdio,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// MCP servers with synthetic data, and a token issuer for demos.
#[derive(Parser)]
#[command(name = "upstream-demo", version)]
enum Command {
    /// Serve synthetic patients, appointments and labs.
    Health(Transport),
    /// Serve synthetic supplier payments.
    Finance(Transport),
    /// Issue tokens to a few built-in clients.
    Issuer {
        /// A loopback address, such as 127.0.0.1:9000.
        #[arg(long, value_name = "ADDR")]
        listen: SocketAddr,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("transport").required(true).args(["stdio", "listen"])))]
struct Transport {
    /// Serve one client on standard input and output, without tokens.
    #[arg(long, conflicts_with_all = ["issuer", "jwks_url", "audience"])]
    stdio: bool,
    /// Serve Streamable HTTP at http://ADDR/mcp.
    #[arg(long, value_name = "ADDR", requires = "issuer")]
    listen: Option<SocketAddr>,
    /// The `iss` that tokens must carry.
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The issuer's key set [default: ISSUER/.well-known/jwks.json].
    #[arg(long, value_name = "URL")]
    jwks_url: Option<String>,
    /// The `aud` that tokens must carry; its host is accepted as Host [default: http://ADDR/mcp].
    #[arg(long)]
    audience: Option<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Health(transport) => serve(Domain::Health, transport).await,
        Command::Finance(transport) => serve(Domain::Finance, transport).await,
        Command::Issuer { listen } => issue(listen).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("upstream-demo: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(domain: Domain, transport: Transport) -> Result<(), DemoError> {
    let Some((address, issuer)) = transport.listen.zip(transport.issuer) else {
        return serve_stdio(domain).await;
    };
    let listener = TcpListener::bind(address).await?;
    let trust = Trust {
        jwks_url: transport
            .jwks_url
            .unwrap_or_else(|| format!("{}/.well-known/jwks.json", issuer.trim_end_matches('/'))),
        audience: transport
            .audience
            .unwrap_or(DemoServer::url_for(&listener)?),
        issuer,
    };
    let server = DemoServer::start(domain, listener, trust)?;
    writeln!(stdout(), "listening on {}", server.url())?;
    pending().await
}

async fn issue(address: SocketAddr) -> Result<(), DemoError> {
    if !address.ip().is_loopback() {
        return Err(DemoError::NotLoopback(address));
    }
    let clients = built_in_clients();
    let issuer = DemoIssuer::start(TcpListener::bind(address).await?, clients.clone())?;
    writeln!(stdout(), "listening on {}", issuer.url())?;
    for DemoClient {
        id,
        secret,
        scopes,
        claims,
    } in clients
    {
        writeln!(
            stdout(),
            "client {id} secret {secret} scopes {scopes:?} claims {}",
            Value::from(claims)
        )?;
    }
    writeln!(
        stdout(),
        "browsers sign in through the public client {SIGN_IN_CLIENT}"
    )?;
    pending().await
}

fn built_in_clients() -> Vec<DemoClient> {
    let client = |id: &str, scopes: &[&str], claims: Value| DemoClient {
        id: id.to_owned(),
        secret: format!("{id}-demo-secret"),
        scopes: scopes.iter().map(|&scope| scope.to_owned()).collect(),
        claims: claims.as_object().cloned().unwrap_or_default(),
    };
    vec![
        client(
            "tutor",
            &["patient/Patient.r", "patient/Observation.rs"],
            json!({ "sub": "synthetic-student", "patient": "p-001" }),
        ),
        client(
            "lab-pipeline",
            &[
                "patient/Patient.r",
                "patient/Observation.rs",
                "patient/Observation.c",
            ],
            json!({ "patient": "p-001" }),
        ),
        client(
            "front-desk",
            &["patients:read", "appointments:write"],
            json!({ "sub": "synthetic-receptionist" }),
        ),
        client(
            "payments-agent",
            &["payments:read", "payments:write"],
            json!({ "sub": "synthetic-clerk" }),
        ),
        client(
            "manager",
            &[],
            json!({ "sub": "synthetic-manager", "roles": ["finance-manager"] }),
        ),
    ]
}
