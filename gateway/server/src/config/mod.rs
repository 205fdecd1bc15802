//! `gateway.yaml` and every file that it names, read and checked without touching the network.

mod access;
mod address;
mod applied;
mod authorizer;
mod client_view;
mod console;
mod credential;
mod endpoint;
mod environment;
mod files;
mod headers;
mod history;
mod issuer;
mod oauth_client;
mod policy;
mod proxy;
mod public_url;
mod relocation;
mod server;
mod sign_in;
mod startup;
mod store;
mod team_context;
mod teams;
mod tls;
mod upstream;
mod user_credential;
mod webhook;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use mcp_pep_auth::issuer::IssuerConfig;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_console::ConsoleConfig;
use mcp_pep_policy::yaml::{Fields, Node, Problem, Problems, Shape, Source};
use mcp_pep_policy::{Policy, keys};
use mcp_pep_proxy::settings::{AggregateSettings, LIMIT_KEYS, Limits, ProtectedFiles};
use mcp_pep_state::approval::WebhookConfig;
use mcp_pep_state::history::KnownSets;
use tracing::level_filters::LevelFilter;

pub use access::is_segment;
use address::{origin, secure_url, web_url};
pub(crate) use applied::AppliedFiles;
pub use client_view::{ClientView, PathKind, ServedPath};
pub(crate) use endpoint::of_shared_server;
pub(crate) use files::{FileDigest, Files};
pub(crate) use history::shadow_known_sets;
pub use policy::PinsFile;
pub use public_url::ExposedDevelopmentKey;
use public_url::PublicUrl;
pub use relocation::{Location, RelocationError};
pub use server::{SERVER_KEYS, ServerConfig};
pub(crate) use startup::StartupSettings;
pub use startup::{Storage, admin_address};
pub use teams::{BrokenTeam, Teams};
pub(crate) use teams::{LastGoodTeams, files_in, team_name};

const LOG_LEVELS: &[&str] = &["error", "warn", "info", "debug"];
const URL: Shape = Shape::Like("^https?://");
const ORIGIN: Shape = Shape::Like("^[A-Za-z][A-Za-z0-9+.-]*://");

keys! {
    pub GATEWAY_KEYS {
        listen: Text = "127.0.0.1:8080", "The address and port for clients.";
        public_url: URL, "The address that clients call. Default: that of `listen`.";
        admin: Map(&startup::ADMIN_KEYS), "A second listener, for /healthz, /readyz, /status and /metrics.";
        state_dir: Text = "state", "The folder for keys, the database and the audit trail.";
        keys_file: Text, "The gateway's own keys, which replicas share. Default <state_dir>/keys.json.";
        allowed_origins: List(&ORIGIN), "Web pages and extensions that may call, besides those of `public_url`.";
        tls: Map(&tls::LISTENER_TLS_KEYS), "Serves https on `listen`.";
        proxy: Text, "The URL of a proxy for outgoing HTTP, or `none`. Default: as HTTPS_PROXY and the like say.";
        issuers (required): List(&Map(&issuer::ISSUER_KEYS)), "Whose tokens are accepted.";
        servers: Named(&Map(&SERVER_KEYS)), "The servers behind the gateway, by name.";
        endpoints: Named(&Map(&endpoint::ENDPOINT_KEYS)), "Paths that each serve several servers, by name.";
        limits: Map(&LIMIT_KEYS), "Bounds on sizes, counts and waiting.";
        health_interval: server::HEALTH_INTERVAL = "30s", "How often each server's health is checked.";
        watch: Flag, "Reloads when a file is saved or replaced.";
        audit: Map(&startup::AUDIT_KEYS), "How the audit trail is kept.";
        log_level: Word(LOG_LEVELS) = "info", "The least severe level that is logged.";
        store: Either(&[Text, Map(&store::STORE_KEYS)]), "A Redis or Valkey for replicas to share.";
        console: Map(&console::CONSOLE_KEYS), "Who may approve calls and operate the gateway.";
        sign_in: Map(&sign_in::SIGN_IN_KEYS), "Lets MCP clients sign in through the gateway, at your OpenID provider.";
        approval_webhook: Map(&webhook::WEBHOOK_KEYS), "Told of each call that waits for approval.";
        authorizers: Named(&Map(&authorizer::AUTHORIZER_KEYS)), "Outside decision points that policies may ask, by name.";
        servers_dir: Either(&[Text, Map(&teams::FOLDER_KEYS)]), "A folder with one file for each team.";
        baseline: policy::POLICY, "A policy that joins that of every server.";
    }
}

pub struct Config {
    pub(crate) startup: StartupSettings,
    public_url: PublicUrl,
    pub(crate) allowed_origins: Vec<String>,
    pub(crate) tls: Option<Arc<rustls::ServerConfig>>,
    pub(crate) proxy: ProxySetting,
    pub(crate) issuers: Vec<Arc<IssuerConfig>>,
    pub servers: Vec<Arc<ServerConfig>>,
    pub endpoints: Vec<AggregateSettings>,
    pub teams: Teams,
    pub baseline: Vec<Source>,
    pub(crate) known_sets: KnownSets,
    pub(crate) limits: Limits,
    pub(crate) watch: bool,
    pub(crate) console: Option<ConsoleConfig>,
    pub(crate) webhook: Option<WebhookConfig>,
    pub(crate) log_level: LevelFilter,
    pub(crate) protected: ProtectedFiles,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        Self::load_from(&mut Files::beside(path), path)
    }

    /// Loads the configuration without its policies and lock files, which may not exist yet.
    pub fn load_for_pinning(path: &Path) -> Result<Self, Problems> {
        let mut files = Files::beside(path);
        files.skips_policies = true;
        Self::load_from(&mut files, path)
    }

    /// Loads `text` as if it stood in the file at `path`.
    pub fn load_draft(path: &Path, text: &str) -> Result<Self, Problems> {
        Self::load_from(&mut Files::with_draft(path, text), path)
    }

    /// Loads `text` as [`Self::load_draft`] does, but without its policies and lock files.
    pub fn load_draft_for_pinning(path: &Path, text: &str) -> Result<Self, Problems> {
        let mut files = Files::with_draft(path, text);
        files.skips_policies = true;
        Self::load_from(&mut files, path)
    }

    /// If the gateway has no keys yet, those that a command makes go into `scratch`.
    pub fn keep_new_keys_in(&mut self, scratch: &Path) {
        let keys_file = &mut self.startup.storage.keys_file;
        if keys_file.try_exists().is_ok_and(|exists| !exists) {
            *keys_file = scratch.join("keys.json");
            self.protected.add_secret(keys_file);
        }
    }

    pub fn listen(&self) -> SocketAddr {
        self.startup.listen
    }

    pub fn issuer_names(&self) -> Vec<&str> {
        let issuers = self.issuers.iter();
        issuers.map(|issuer| issuer.name.as_str()).collect()
    }

    /// Fails if other machines could use a development key with a gateway that listens on `bound`.
    pub(crate) fn check_development_key(
        &self,
        bound: SocketAddr,
    ) -> Result<(), ExposedDevelopmentKey> {
        if self.has_development_key() && !self.public_url.is_local(bound) {
            return Err(ExposedDevelopmentKey);
        }
        Ok(())
    }

    pub fn has_development_key(&self) -> bool {
        self.issuers
            .iter()
            .any(|issuer| issuer.development_key.is_some())
    }

    fn load_from(files: &mut Files, path: &Path) -> Result<Self, Problems> {
        Self::load_with_fallback(files, path, &LastGoodTeams::new())
    }

    /// Loads the configuration. A team whose files are broken falls back to those in `last_good`.
    pub(crate) fn load_with_fallback(
        files: &mut Files,
        path: &Path,
        last_good: &LastGoodTeams,
    ) -> Result<Self, Problems> {
        let source = files.source_at(path)?;
        let mut root = source.parse()?;
        root.rewrite_values(&environment::expand)?;
        let file = root.fields(&GATEWAY_KEYS)?;

        let mut config = Self::read_gateway_settings(&file, files)?;
        config
            .public_url
            .check(&file, config.listen(), config.has_development_key())?;
        config.read_servers(&file, path, last_good, files)?;
        if let Some(node) = file.find("endpoints")? {
            let servers = endpoint::KnownServers {
                loaded: &config.servers,
                teams: &config.teams,
            };
            config.endpoints = endpoint::read_all(node, &config.issuers, &servers)?;
        }
        config.console = console::read(&file, &config)?;
        config.protected = std::mem::take(&mut files.protected);
        config.protect_own_files(path);
        Ok(config)
    }

    /// Reads the settings that do not depend on the servers.
    fn read_gateway_settings(file: &Fields<'_, '_>, files: &mut Files) -> Result<Self, Problems> {
        let proxy = proxy::read(file, &ProxySetting::Variables)?;
        Ok(Self {
            startup: StartupSettings::read(file, files)?,
            public_url: PublicUrl::read(file)?,
            allowed_origins: file
                .list("allowed_origins")?
                .iter()
                .map(origin)
                .collect::<Result<_, _>>()?,
            tls: file.read("tls", |node| tls::listener(node, files))?,
            issuers: issuer::read_all(file.need("issuers")?, &proxy, files)?,
            servers: Vec::new(),
            endpoints: Vec::new(),
            teams: Teams::default(),
            baseline: Vec::new(),
            known_sets: KnownSets::new(),
            limits: Limits::from_fields(&file.section("limits")?)?,
            watch: file.flag("watch")?,
            console: None,
            protected: ProtectedFiles::default(),
            webhook: file.read("approval_webhook", |node| {
                webhook::read(node, &proxy, files)
            })?,
            log_level: file.read_or_default("log_level", log_level)?,
            proxy,
        })
    }

    /// Reads the baseline, `servers` and `servers_dir`. `path` is that of `gateway.yaml`.
    fn read_servers(
        &mut self,
        file: &Fields<'_, '_>,
        path: &Path,
        last_good: &LastGoodTeams,
        files: &mut Files,
    ) -> Result<(), Problems> {
        let baseline = file
            .read("baseline", |node| policy::sources(node, files))?
            .unwrap_or_default();
        let authorizers = authorizer::read_all(file, &self.proxy, files)?;
        // A broken baseline is the gateway's fault, and must not pass for every team's.
        authorizer::named_by(&Policy::check_alone(&baseline)?, &authorizers)?;
        let has_sign_in = file.find("sign_in")?.is_some();
        let shared_settings = server::SharedSettings {
            issuers: &self.issuers,
            limits: &self.limits,
            proxy: &self.proxy,
            health_interval: file.read_or_default("health_interval", server::health_interval)?,
            baseline: &baseline,
            authorizers: &authorizers,
            has_console: self.issuers.len() == 1 || file.find("console")?.is_some() || has_sign_in,
            people_can_sign_in: has_sign_in
                || file.section("console")?.find("client_id")?.is_some(),
        };
        if file.find("servers")?.is_some() || file.find("servers_dir")?.is_none() {
            self.servers = server::read_all(file.need("servers")?, &shared_settings, files)?;
        }
        let private = [
            path,
            &self.startup.storage.state_dir,
            &self.startup.storage.keys_file,
        ];
        self.teams = file
            .read("servers_dir", |node| {
                teams::read_all(
                    node,
                    &private,
                    last_good,
                    &shared_settings,
                    &mut self.servers,
                    files,
                )
            })?
            .unwrap_or_default();
        self.baseline = baseline;
        self.known_sets = history::known_sets(&self.servers)?;
        // A team that is not served may be the one that gives a label, and must not stop the rest.
        if self.teams.broken.iter().all(|team| team.is_serving) {
            history::check_reads(&self.servers)?;
        }
        Ok(())
    }

    fn protect_own_files(&mut self, path: &Path) {
        let storage = &self.startup.storage;
        // The configuration may hold secrets itself, such as a header or a password.
        self.protected.add_secret(path);
        self.protected.add_secret(&storage.state_dir);
        self.protected.add_secret(&storage.keys_file);
        self.protected.add_secret(&storage.audit_dir());
        if let Some(folder) = &self.teams.folder {
            // Whatever its name, a file that is added there would be loaded as a team's.
            self.protected.add_secret(&folder.join("any-team.yaml"));
        }
    }

    /// The address that clients call, with no final slash.
    pub(crate) fn public_url_at(&self, bound: SocketAddr) -> String {
        self.public_url.at(bound)
    }

    pub fn public_url(&self) -> String {
        self.public_url_at(self.startup.listen)
    }

    /// The issuer whose users the console signs in, if there is a console.
    pub fn approvers_issuer(&self) -> Option<&str> {
        Some(&self.console.as_ref()?.issuer)
    }

    /// Returns the provider behind the gateway's own tokens, if clients sign in through the gateway.
    pub(crate) fn sign_in_issuer(&self) -> Option<&str> {
        let console = self.console.as_ref()?;
        console
            .authorization_server
            .as_ref()
            .and(Some(&console.issuer))
    }

    pub fn storage(&self) -> &Storage {
        &self.startup.storage
    }
}

fn log_level(node: &Node<'_>) -> Result<LevelFilter, Problem> {
    let name = node.one_of("level", LOG_LEVELS)?;
    name.parse::<LevelFilter>()
        .map_err(|error| node.problem(error.to_string()))
}
