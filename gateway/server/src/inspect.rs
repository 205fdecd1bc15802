//! Reaching servers while no gateway need be running, for `pin`, `init`, `add` and `status`.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::join_all;
use http::StatusCode;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_auth::oauth::UserCredential;
use mcp_pep_common::health::Reachability;
use mcp_pep_common::net::json_response;
use mcp_pep_proxy::settings::UpstreamConfig;
use mcp_pep_proxy::{Backend, Catalog};
use mcp_pep_state::access::Connection;
use mcp_pep_state::store::Store;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::config::{Config, ServerConfig};
use crate::gateway::FileBudget;

const CONFINEMENT_HINT: &str = "The gateway confines the server, so it cannot create files in the gateway's folder or in any folder above that. If it needs a cache there, such as ~/.npm, run its command once yourself first. In gateway.yaml you can also give it another `cwd` or `HOME`, or set `confine: false`.";

/// Reads the definitions that a server lists.
/// `token` is a caller's, for a server whose credential comes from an exchange.
pub async fn inspect(
    config: &Config,
    server: &Arc<ServerConfig>,
    token: Option<&str>,
) -> Result<Catalog, String> {
    let keys = load_keys(config)?;
    let users_secret = match server.backend.credential.of_user() {
        Some(credential) => users_secret(config, &keys, server, credential).await?,
        None => None,
    };
    // A caller's token must never be sent to a server in place of a user's credential.
    let token = match server.backend.credential.of_user() {
        Some(_) => users_secret.as_deref(),
        None => token,
    };
    let backend = backend_of(config, server, &keys)?;
    let transcript = backend.transcribe_next_process();
    let catalog = tokio::select! {
        biased;
        never = publish_keys(config, keys) => match never {},
        catalog = Catalog::read(&backend, token) => catalog,
    };
    let Err(mut cause) = catalog else {
        return catalog;
    };
    // If no process was started, this ends the transcript.
    drop(backend);
    if let Some(transcript) = transcript {
        let lines = transcript.lines().await;
        let is_confined =
            matches!(&server.backend.upstream, UpstreamConfig::Stdio(stdio) if stdio.is_confined);
        if is_confined && lines.iter().any(|line| reports_denied_access(line)) {
            cause = format!("{cause}\n\n{CONFINEMENT_HINT}");
        }
        if !lines.is_empty() {
            cause = format!("{cause}\n\nIt printed:\n  {}", lines.join("\n  "));
        }
    }
    Err(cause)
}

/// Whether a line of a server's output has either usual name of the error that confinement causes.
fn reports_denied_access(line: &str) -> bool {
    line.contains("EACCES") || line.to_lowercase().contains("permission denied")
}

/// Checks the health of each server in `config.servers`, in that order. This does not publish the
/// keys, since it would then take the port from a gateway that is just starting.
pub(crate) async fn probe_servers(config: &Config) -> Result<Vec<Reachability>, String> {
    let keys = load_keys(config)?;
    let probes = config.servers.iter().map(async |server| {
        if server.backend.health_interval.is_none() {
            return Reachability::Unknown;
        }
        match backend_of(config, server, &keys) {
            Ok(backend) => backend.probe().await,
            Err(cause) => Reachability::Down { cause },
        }
    });
    Ok(join_all(probes).await)
}

fn load_keys(config: &Config) -> Result<Arc<Keys>, String> {
    let keys = Keys::load_or_create(&config.storage().keys_file);
    keys.map(Arc::new).map_err(|error| error.to_string())
}

fn backend_of(config: &Config, server: &ServerConfig, keys: &Arc<Keys>) -> Result<Backend, String> {
    let backend = Backend::new(
        server.backend.clone(),
        keys.clone(),
        &config.public_url(),
        config.limits.for_tokens(),
        None,
    )
    .map_err(|error| error.to_string())?;
    let file_budget = FileBudget::of(config);
    Backend::bound_processes(
        [&backend].into_iter(),
        &Arc::new(config.protected.clone()),
        |max| file_budget.share_of_processes(max),
    );
    Ok(backend)
}

/// The token or key that the operator has given for one server that takes each user's own.
pub fn upstream_token() -> Option<String> {
    variable("MCP_PEP_UPSTREAM_TOKEN")
}

/// Reads an environment variable, trimmed, unless it is empty. CI systems set a missing secret to
/// the empty string, and a secret that was read from a file ends in a newline.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// Returns the credential with which to read a server that takes each user's own: the one in the
/// environment, or the stored one of the user who is named there.
async fn users_secret(
    config: &Config,
    keys: &Keys,
    server: &ServerConfig,
    credential: &UserCredential,
) -> Result<Option<String>, String> {
    if let Some(secret) = upstream_token() {
        return Ok(Some(secret));
    }
    let (Some(user), Some(issuer)) = (variable("MCP_PEP_UPSTREAM_USER"), config.approvers_issuer())
    else {
        return Ok(None);
    };
    if !matches!(&server.backend.upstream, UpstreamConfig::Http(http) if http.url == credential.url)
    {
        return Err(
            "a user's stored credential goes only to the server's own `url`; set MCP_PEP_UPSTREAM_TOKEN".into(),
        );
    }
    let store = Store::open(&config.storage().state_dir, config.startup.store.as_ref()).await?;
    let reading = Connection::read(&store, keys, Owner::of_person(issuer, &user), credential);
    match reading
        .await
        .map_err(|error| format!("the gateway {error}"))?
    {
        Some(connection) if !connection.has_expired() => Ok(Some(connection.secret)),
        _ => Err(format!(
            "{user} has no valid token for it; they can connect at {}/console/connect/{}",
            config.public_url(),
            credential.server
        )),
    }
}

/// Serves the gateway's public keys, since a server that verifies the gateway's token will ask for
/// them. If the port is taken, a running gateway is there to answer.
async fn publish_keys(config: &Config, keys: Arc<Keys>) -> Infallible {
    let listener = TcpListener::bind(config.startup.listen).await;
    while let Ok(listener) = &listener
        && let Ok((socket, _)) = listener.accept().await
    {
        let keys = keys.clone();
        let tls = config.tls.clone();
        tokio::spawn(async move {
            let socket = match tls {
                Some(tls) => Either::Left(TlsAcceptor::from(tls).accept(socket).await.ok()?),
                None => Either::Right(socket),
            };
            let service = service_fn(|request: http::Request<_>| {
                let status = if request.uri().path().ends_with("/jwks.json") {
                    StatusCode::OK
                } else {
                    StatusCode::SERVICE_UNAVAILABLE
                };
                std::future::ready(Ok::<_, Infallible>(json_response(status, keys.key_set())))
            });
            auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(socket), service)
                .await
                .ok()
        });
    }
    std::future::pending().await
}
