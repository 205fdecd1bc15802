//! Everything that one version of the configuration decides. A reload swaps all of it, or none.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use mcp_pep_auth::issuer::KeySet;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::health::ServerHealth;
use mcp_pep_console::{BrokenTeamFile, Console, ConsoleContext, EndpointSummary, ServerSummary};
use mcp_pep_proxy::settings::{CommonSettings, ProtectedFiles};
use mcp_pep_proxy::{Backend, Endpoint, SetupError};
use mcp_pep_state::approval::Webhook;
use url::Url;

use super::routes::{Resource, resources_by_path};
use super::{FileBudget, sign_in};
use crate::config::{
    Config, ExposedDevelopmentKey, LastGoodTeams, of_shared_server, shadow_known_sets,
};
use crate::telemetry::Metrics;

/// Why a configuration that loads cannot be put in force.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(transparent)]
    DevelopmentKey(#[from] ExposedDevelopmentKey),
    #[error("{0}: {1}")]
    PublicUrl(String, url::ParseError),
    #[error(transparent)]
    Setup(#[from] SetupError),
}

pub(crate) struct Snapshot {
    pub(crate) common: Arc<CommonSettings>,
    pub(crate) tls: Option<Arc<rustls::ServerConfig>>,
    pub(crate) issuers: Vec<Arc<KeySet>>,
    /// Each server by itself, by name, whether or not its own path is served.
    pub(crate) servers: HashMap<String, Arc<Endpoint>>,
    /// The endpoints that have members.
    aggregates: Vec<Arc<Endpoint>>,
    pub(crate) watch: bool,
    pub(crate) teams_folder: Option<PathBuf>,
    pub(crate) last_good_teams: LastGoodTeams,
    protected: Arc<ProtectedFiles>,
    file_budget: FileBudget,
    pub(crate) console: Option<Arc<Console>>,
    /// What is at each path, besides the console.
    resources: HashMap<String, Resource>,
}

impl Snapshot {
    /// Issuers' keys, rate-limit buckets, processes and findings are carried over from `previous`.
    pub(crate) fn build(
        config: &Config,
        bound: SocketAddr,
        keys: &Arc<Keys>,
        metrics: &Metrics,
        previous: Option<&Self>,
    ) -> Result<Self, SnapshotError> {
        config.check_development_key(bound)?;
        let file_budget = FileBudget::of(config);
        let common = Arc::new(common_settings(config, bound, &file_budget)?);
        let issuers = start_issuers(config, metrics, previous);

        let servers = build_servers(config, &common, &issuers, keys, previous)?;
        let aggregates = build_aggregates(config, &common, &issuers, keys, &servers)?;
        let mut served = Vec::new();
        for server in &config.servers {
            if server.has_own_path && !server.backend.upstream.is_shared() {
                served.extend(servers.get(server.name()));
            }
        }
        served.extend(&aggregates);

        // A file that was secret stays secret. A changed `state_dir`, for one, takes effect only with a restart.
        let mut protected = config.protected.clone();
        if let Some(previous) = previous {
            protected
                .secrets
                .extend(previous.protected.secrets.iter().cloned());
        }
        let console = config.console.clone().map(|console| {
            let user_credentials = sign_in::user_credentials(servers.values());
            let context = ConsoleContext {
                public_url: common.public_url.clone(),
                endpoints: endpoint_summaries(&served),
                broken_teams: broken_team_files(config),
                keys: keys.clone(),
                issuers: issuers.clone(),
                token_limits: common.limits.for_tokens(),
                body_timeout: common.limits.body_timeout,
                sign_in_endpoints: sign_in::endpoints(&common, &served, &user_credentials),
                user_credentials,
            };
            Arc::new(Console::new(console, context))
        });
        Ok(Self {
            resources: resources_by_path(
                &common,
                &served,
                &Vec::from_iter(servers.values()),
                &issuers,
                console.as_ref(),
            ),
            common,
            tls: config.tls.clone(),
            issuers,
            servers,
            aggregates,
            watch: config.watch,
            teams_folder: config.teams.folder.clone(),
            last_good_teams: config.teams.last_good.clone(),
            protected: Arc::new(protected),
            file_budget,
            console,
        })
    }

    pub(crate) fn backends(&self) -> impl Iterator<Item = &Arc<Backend>> {
        self.servers.values().map(|server| &server.backend)
    }

    /// Each server's name and health.
    pub(crate) fn health(&self) -> impl Iterator<Item = (&str, ServerHealth)> {
        self.backends()
            .map(|backend| (backend.settings.name.as_str(), backend.health()))
    }

    /// The aggregates come first, since they keep their members' backends alive.
    pub(crate) fn endpoints(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.aggregates.iter().chain(self.servers.values())
    }

    /// Tells the stdio servers what their processes are kept from, as the files stand now. It blocks.
    pub(crate) fn bound_processes(&self) {
        Backend::bound_processes(self.backends().map(Arc::as_ref), &self.protected, |max| {
            self.file_budget.share_of_processes(max)
        });
    }

    pub(crate) fn server_summaries(&self) -> Vec<ServerSummary> {
        let summary = |endpoint: &Arc<Endpoint>| {
            let backend = &endpoint.backend.settings;
            let mut audiences = endpoint.settings.audiences(&self.common.public_url);
            for aggregate in self
                .aggregates
                .iter()
                .filter(|aggregate| aggregate.has_member(&backend.name))
            {
                audiences.extend(aggregate.settings.audiences(&self.common.public_url));
            }
            let monitored = endpoint.backend.clone();
            ServerSummary {
                name: backend.name.clone(),
                audiences,
                policy: backend.written_policy().clone(),
                is_observing: backend.is_observing(),
                policy_text: backend.policy_text.clone(),
                health: Box::new(move || monitored.health()),
            }
        };
        self.servers.values().map(summary).collect()
    }

    pub(crate) fn resource_at(&self, path: &str) -> Option<Resource> {
        if let Some(resource) = self.resources.get(path.strip_suffix('/').unwrap_or(path)) {
            return Some(resource.clone());
        }
        let below_prefix = path
            .strip_prefix(self.common.path_prefix.as_str())
            .unwrap_or(path);
        let rest = below_prefix.strip_prefix(mcp_pep_console::PATH)?;
        if !rest.is_empty() && !rest.starts_with('/') {
            return None;
        }
        Some(Resource::Console(self.console.clone()?, rest.to_owned()))
    }
}

fn endpoint_summaries(served: &[&Arc<Endpoint>]) -> Vec<EndpointSummary> {
    let summary = |endpoint: &&Arc<Endpoint>| EndpointSummary {
        name: endpoint.settings.name.clone(),
        url: format!("{}{}", endpoint.common.public_url, endpoint.settings.path),
        issuers: endpoint.settings.issuers.clone(),
    };
    served.iter().map(summary).collect()
}

fn broken_team_files(config: &Config) -> Vec<BrokenTeamFile> {
    let mut files = Vec::new();
    for team in &config.teams.broken {
        files.push(BrokenTeamFile {
            server: team.name.clone(),
            error: team.problems.without_excerpts(),
            is_serving: team.is_serving,
        });
    }
    files
}

fn common_settings(
    config: &Config,
    bound: SocketAddr,
    file_budget: &FileBudget,
) -> Result<CommonSettings, SnapshotError> {
    let public_url = config.public_url_at(bound);
    let parsed = Url::parse(&public_url)
        .map_err(|error| SnapshotError::PublicUrl(public_url.clone(), error))?;
    Ok(CommonSettings {
        origin: parsed.origin().ascii_serialization(),
        path_prefix: parsed.path().trim_end_matches('/').to_owned(),
        allowed_origins: config.allowed_origins.clone(),
        known_sets: config.known_sets.clone(),
        shadow_known_sets: shadow_known_sets(&config.servers),
        limits: file_budget.applied_to(config.limits),
        approvers_issuer: config.approvers_issuer().map(str::to_owned),
        approvals_url: format!("{public_url}{}/approvals", mcp_pep_console::PATH),
        connect_url: format!("{public_url}{}/connect", mcp_pep_console::PATH),
        sign_in_issuer: config.sign_in_issuer().map(str::to_owned),
        webhook: config
            .webhook
            .as_ref()
            .map(|webhook| Arc::new(Webhook::new(webhook))),
        public_url,
    })
}

/// A team's server that cannot be set up is left out. Any other such server is an error.
fn build_servers(
    config: &Config,
    common: &Arc<CommonSettings>,
    issuers: &[Arc<KeySet>],
    keys: &Arc<Keys>,
    previous: Option<&Snapshot>,
) -> Result<HashMap<String, Arc<Endpoint>>, SetupError> {
    let mut endpoints = HashMap::default();
    for server in &config.servers {
        let predecessor = previous.and_then(|previous| previous.servers.get(server.name()));
        let backend = Backend::new(
            server.backend.clone(),
            keys.clone(),
            &common.public_url,
            common.limits.for_tokens(),
            predecessor.map(|predecessor| &*predecessor.backend),
        );
        match backend {
            Ok(backend) => {
                let endpoint = Endpoint::new(
                    server.endpoint.clone(),
                    common.clone(),
                    issuers,
                    Arc::new(backend),
                );
                endpoints.insert(server.name().to_owned(), Arc::new(endpoint));
            }
            Err(error) if config.teams.last_good.contains_key(server.name()) => {
                tracing::error!(
                    server = server.name(),
                    cause = error.to_string(),
                    "a team's server cannot be set up, and is not served"
                );
            }
            Err(error) => return Err(error),
        }
    }
    Ok(endpoints)
}

/// Builds the endpoints that have members. Those that `endpoints:` names come last,
/// so that no team's file can take one's path.
fn build_aggregates(
    config: &Config,
    common: &Arc<CommonSettings>,
    issuers: &[Arc<KeySet>],
    keys: &Arc<Keys>,
    servers: &HashMap<String, Arc<Endpoint>>,
) -> Result<Vec<Arc<Endpoint>>, SetupError> {
    let is_endpoint = |name: &str| {
        config
            .endpoints
            .iter()
            .any(|endpoint| endpoint.endpoint.name == name)
    };
    let mut all = Vec::new();
    for server in &config.servers {
        if server.has_own_path && server.backend.upstream.is_shared() && !is_endpoint(server.name())
        {
            all.push(of_shared_server(server));
        }
    }
    all.extend(config.endpoints.iter().cloned());
    let build = |settings| {
        let aggregate =
            Endpoint::aggregate(settings, common.clone(), issuers, keys.clone(), |name| {
                servers.get(name)
            });
        aggregate.map(Arc::new)
    };
    all.iter().map(build).collect()
}

fn start_issuers(
    config: &Config,
    metrics: &Metrics,
    previous: Option<&Snapshot>,
) -> Vec<Arc<KeySet>> {
    let known = previous
        .map(|previous| previous.issuers.as_slice())
        .unwrap_or_default();
    let mut issuers = Vec::new();
    for issuer in &config.issuers {
        let predecessor = known.iter().find(|keys| keys.config.name == issuer.name);
        issuers.push(KeySet::start(
            issuer.clone(),
            predecessor.map(Arc::as_ref),
            metrics.key_fetches.clone(),
        ));
    }
    issuers
}
