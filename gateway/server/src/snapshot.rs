//! Everything that one version of the configuration decides. A reload swaps all of it, or none.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use http::HeaderMap;
use url::Url;

use crate::approval::Webhook;
use crate::config::{Config, LastGood, Limits, ProtectedFiles, ServerConfig};
use crate::console::{self, Console};
use crate::credential::Credentials;
use crate::identity::{Authenticator, KeySet, Metadata};
use crate::keys::Keys;
use crate::limits::RateLimiters;
use crate::open_files::FileBudget;
use crate::pin_verifier::PinVerifier;
use crate::relay::LastTools;
use crate::request::UpstreamClient;
use crate::telemetry::Metrics;
use crate::upstream::Upstream;
use mcp_pep_wire::json::ObjectWriter;

pub(crate) struct Snapshot {
    pub(crate) common: Arc<Common>,
    pub(crate) tls: Option<Arc<rustls::ServerConfig>>,
    pub(crate) issuers: Vec<Arc<KeySet>>,
    pub(crate) servers: HashMap<String, Arc<Route>>,
    pub(crate) watch: bool,
    pub(crate) teams_folder: Option<PathBuf>,
    pub(crate) teams_files: std::collections::HashMap<String, Arc<LastGood>>,
    protected: Arc<ProtectedFiles>,
    files: FileBudget,
    console: Option<Arc<Console>>,
    /// The path of `public_url`.
    prefix: String,
    endpoints: HashMap<String, Endpoint>,
}

/// What all servers share.
pub(crate) struct Common {
    pub(crate) public_url: String,
    pub(crate) limits: Limits,
    pub(crate) keys: Arc<Keys>,
    pub(crate) approvers_issuer: Option<String>,
    pub(crate) webhook: Option<Arc<Webhook>>,
    origins: Vec<String>,
}

/// One server, ready to take calls.
pub(crate) struct Route {
    pub(crate) config: Arc<ServerConfig>,
    pub(crate) common: Arc<Common>,
    /// Stands for the server's name in tables that outlive a reload.
    pub(crate) key: u64,
    pub(crate) authenticator: Authenticator,
    pub(crate) metadata: Metadata,
    pub(crate) rate_limiters: RateLimiters,
    pub(crate) upstream: Upstream,
    pub(crate) credentials: Credentials,
    /// Present where the server has pins.
    pub(crate) pin_verifier: Option<Arc<PinVerifier>>,
    pub(crate) last_tools: LastTools,
    /// The server and its policy, as audit records name them.
    pub(crate) audit_fields: String,
}

#[derive(Clone)]
pub(crate) enum Endpoint {
    Server(Arc<Route>),
    Document(Bytes),
    KeySet(Arc<Keys>),
    /// With the rest of the path.
    Console(Arc<Console>, String),
}

impl Common {
    pub(crate) fn approval_url(&self, id: &str) -> String {
        format!("{}{}/approvals/{id}", self.public_url, console::PATH)
    }

    pub(crate) fn allows_origin(&self, headers: &HeaderMap) -> bool {
        let is_allowed = |origin: &http::HeaderValue| {
            self.origins
                .iter()
                .any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
        };
        headers.get_all(http::header::ORIGIN).iter().all(is_allowed)
    }
}

impl Route {
    fn new(
        server: &Arc<ServerConfig>,
        common: &Arc<Common>,
        issuers: &[Arc<KeySet>],
        metadata: Metadata,
        earlier: Option<&Self>,
    ) -> Result<Self, String> {
        let trusted = issuers
            .iter()
            .filter(|set| server.issuers.contains(&set.config.name))
            .cloned()
            .collect();
        let authenticator = Authenticator::new(
            &server.name,
            trusted,
            server.audiences(&common.public_url),
            &common.limits,
        );
        let pin_verifier =
            server
                .policy
                .pins()
                .zip(server.pins_file.as_ref())
                .map(|(pins, file)| {
                    let known = earlier
                        .filter(|earlier| earlier.config.upstream.is_same_as(&server.upstream))
                        .and_then(|earlier| earlier.pin_verifier.clone());
                    known
                        .filter(|known| known.digest == file.digest)
                        .unwrap_or_else(|| {
                            Arc::new(PinVerifier::new(&server.name, pins.clone(), &file.digest))
                        })
                });
        let mut audit_fields = ObjectWriter::default();
        audit_fields
            .text("server", &server.name)
            .text("policy", &server.policy_text.digest);
        Ok(Self {
            config: server.clone(),
            common: common.clone(),
            key: BuildHasherDefault::<DefaultHasher>::default().hash_one(&server.name),
            authenticator: authenticator.of_server(server),
            upstream: Upstream::new(
                &server.name,
                &server.upstream,
                // A running process may already have been given what is now withheld.
                earlier
                    .filter(|earlier| earlier.config.withheld == server.withheld)
                    .map(|earlier| &earlier.upstream),
            )?,
            credentials: Credentials::new(server.clone(), common.keys.clone(), &common.public_url)?,
            rate_limiters: RateLimiters::new(
                &server.policy,
                earlier.map(|earlier| &earlier.rate_limiters),
            ),
            audit_fields: audit_fields.members().to_owned(),
            metadata,
            pin_verifier,
            last_tools: LastTools::default(),
        })
    }

    pub(crate) fn upstream_client(&self) -> UpstreamClient<'_> {
        UpstreamClient {
            config: &self.config,
            upstream: &self.upstream,
            credentials: &self.credentials,
        }
    }
}

impl Snapshot {
    /// Issuers' keys and rate-limit buckets are carried over from `earlier`.
    pub(crate) fn build(
        config: &Config,
        bound: SocketAddr,
        keys: Arc<Keys>,
        metrics: &Arc<Metrics>,
        earlier: Option<&Self>,
    ) -> Result<Self, String> {
        config.check_development_key(bound)?;
        let public_url = config.public_url_at(bound);
        let parsed = Url::parse(&public_url).map_err(|error| format!("{public_url}: {error}"))?;
        let (origin, prefix) = (
            parsed.origin().ascii_serialization(),
            parsed.path().trim_end_matches('/'),
        );
        let origins = config
            .allowed_origins
            .iter()
            .cloned()
            .chain([origin.clone()])
            .collect();
        let approvers_issuer = config
            .console
            .as_ref()
            .map(|console| console.issuer.clone());
        let webhook = config
            .webhook
            .as_ref()
            .map(|webhook| Arc::new(Webhook::new(webhook)));
        let files = FileBudget::of(config);
        let common = Arc::new(Common {
            public_url,
            limits: files.applied_to(config.limits),
            keys,
            approvers_issuer,
            webhook,
            origins,
        });
        let issuers: Vec<_> = (config.issuers.iter())
            .map(|issuer| {
                let previous = earlier.and_then(|earlier| {
                    earlier
                        .issuers
                        .iter()
                        .find(|set| set.config.name == issuer.name)
                });
                KeySet::start(issuer.clone(), previous.map(Arc::as_ref), metrics.clone())
            })
            .collect();

        let (mut servers, mut endpoints) = (HashMap::default(), HashMap::default());
        // An ingress may or may not strip the path of `public_url`.
        let mut publish = |path: &str, endpoint: Endpoint| {
            endpoints.entry(path.to_owned()).or_insert(endpoint.clone());
            endpoints.insert(format!("{prefix}{path}"), endpoint);
        };
        publish(
            "/.well-known/jwks.json",
            Endpoint::KeySet(common.keys.clone()),
        );
        for server in &config.servers {
            let previous = earlier.and_then(|earlier| earlier.server(&server.name));
            let metadata = Metadata::new(&origin, prefix, server);
            let route = match Route::new(
                server,
                &common,
                &issuers,
                metadata,
                previous.map(Arc::as_ref),
            ) {
                Ok(route) => Arc::new(route),
                Err(cause) if config.teams.last_good.contains_key(&server.name) => {
                    tracing::error!(
                        server = server.name,
                        cause,
                        "a team's server cannot be set up, and is not served"
                    );
                    continue;
                }
                Err(cause) => return Err(cause),
            };
            publish(
                &route.metadata.path,
                Endpoint::Document(route.metadata.document.clone()),
            );
            publish(&server.path, Endpoint::Server(route.clone()));
            servers.insert(server.name.clone(), route);
        }
        // What was secret stays so. A changed `state_dir`, for one, takes effect only with a restart.
        let mut protected = config.protected.clone();
        protected.secrets.extend(
            earlier
                .iter()
                .flat_map(|earlier| earlier.protected.secrets.iter().cloned()),
        );
        let console = config.console.clone().map(|console| {
            let trusted = issuers
                .iter()
                .filter(|set| set.config.name == console.issuer)
                .cloned()
                .collect();
            let audiences = console
                .audiences
                .clone()
                .unwrap_or_else(|| vec![format!("{}{}", common.public_url, console::PATH)]);
            let authenticator =
                Authenticator::new(console::PATH, trusted, audiences, &config.limits);
            Arc::new(Console::new(console, common.clone(), authenticator))
        });
        Ok(Self {
            common,
            tls: config.tls.clone(),
            issuers,
            servers,
            watch: config.watch,
            teams_folder: config.teams.folder.clone(),
            teams_files: config.teams.last_good.clone(),
            protected: Arc::new(protected),
            files,
            console,
            prefix: prefix.to_owned(),
            endpoints,
        })
    }

    /// Tells the stdio servers what their processes are kept from, as the files stand now. This blocks.
    pub(crate) fn bound_processes(&self) {
        Upstream::bound_processes(
            self.servers.values().map(|route| &route.upstream),
            &self.protected,
            &self.files,
        );
    }

    pub(crate) fn endpoint(&self, path: &str) -> Option<Endpoint> {
        let in_console = || {
            let rest = path
                .strip_prefix(self.prefix.as_str())
                .unwrap_or(path)
                .strip_prefix(console::PATH)?;
            (rest.is_empty() || rest.starts_with('/'))
                .then_some(Endpoint::Console(self.console.clone()?, rest.to_owned()))
        };
        self.endpoints
            .get(path.strip_suffix('/').unwrap_or(path))
            .cloned()
            .or_else(in_console)
    }

    pub(crate) fn server(&self, name: &str) -> Option<&Arc<Route>> {
        self.servers.get(name)
    }
}
