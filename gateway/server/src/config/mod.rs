//! `gateway.yaml` and every file that it names, read and checked without touching the network.

mod applied;
mod console;
mod credential;
mod environment;
mod files;
mod issuer;
mod policy;
mod tls;

mod server;
mod store;
mod team_context;
mod team_file;
mod teams;
mod upstream;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_audit::writer::AuditConfig;
use mcp_pep_auth::issuer::{IssuerConfig, is_loopback};
use mcp_pep_auth::keys::Signer;
use mcp_pep_console::ConsoleConfig;
use mcp_pep_policy::yaml::{Fields, Node, Problem, Problems, Shape, Source};
use mcp_pep_policy::{Policy, keys};
use mcp_pep_proxy::settings::{LIMIT_KEYS, Limits, ProtectedFiles};
use mcp_pep_state::approval::WebhookConfig;
use mcp_pep_state::store::RedisConfig;
use tracing::level_filters::LevelFilter;
use url::Url;

pub(crate) use applied::AppliedFiles;
pub(crate) use files::{FileDigest, Files};
pub use policy::PinsFile;
pub use server::{SERVER_KEYS, ServerConfig};
pub use teams::{BrokenTeam, Teams};
pub(crate) use teams::{LastGood, files_in, team_name};

const LOG_LEVELS: &[&str] = &["error", "warn", "info", "debug"];
const URL: Shape = Shape::Like("^https?://");

keys! {
    pub GATEWAY_KEYS {
        listen: Text = "127.0.0.1:8080", "The address and port for clients.";
        public_url: URL, "The address that clients call. Default: that of `listen`.";
        admin: Map(&ADMIN_KEYS), "A second listener, for /healthz, /readyz and /metrics.";
        state_dir: Text = "state", "The folder for keys, the database and the audit trail.";
        keys_file: Text, "The gateway's own keys, which replicas share. Default <state_dir>/keys.json.";
        allowed_origins: List(&URL), "Web pages that may call, besides those of `public_url`.";
        tls: Map(&tls::LISTENER_TLS_KEYS), "Serves https on `listen`.";
        issuers (required): List(&Map(&issuer::ISSUER_KEYS)), "Whose tokens are accepted.";
        servers: Named(&Map(&SERVER_KEYS)), "The servers behind the gateway, by name.";
        limits: Map(&LIMIT_KEYS), "Bounds on sizes, counts and waiting.";
        watch: Flag, "Reloads when a file is saved or replaced.";
        audit: Map(&AUDIT_KEYS), "How the audit trail is kept.";
        log_level: Word(LOG_LEVELS) = "info", "The least severe level that is logged.";
        store: Either(&[Text, Map(&store::STORE_KEYS)]), "A Redis or Valkey for replicas to share.";
        console: Map(&console::CONSOLE_KEYS), "Who may approve calls and operate the gateway.";
        approval_webhook: Map(&console::WEBHOOK_KEYS), "Told of each call that waits for approval.";
        servers_dir: Either(&[Text, Map(&teams::FOLDER_KEYS)]), "A folder with one file for each team.";
        baseline: policy::POLICY, "A policy that joins that of every server.";
    }
    ADMIN_KEYS {
        listen (required): Text, "Its address and port, such as 127.0.0.1:9090. It asks for no token.";
    }
    AUDIT_KEYS {
        stdout: Flag, "Also prints each record.";
        retention: Duration, "Removes files that are older. Default: none is removed.";
        file_size: Size = "64MiB", "The size at which a new file starts.";
    }
}

pub struct Config {
    pub(crate) startup: StartupSettings,
    pub(crate) public_url: Option<Url>,
    pub(crate) allowed_origins: Vec<String>,
    pub(crate) tls: Option<Arc<rustls::ServerConfig>>,
    pub(crate) issuers: Vec<Arc<IssuerConfig>>,
    pub servers: Vec<Arc<ServerConfig>>,
    pub teams: Teams,
    pub baseline: Vec<Source>,
    pub(crate) limits: Limits,
    pub(crate) watch: bool,
    pub(crate) console: Option<ConsoleConfig>,
    pub(crate) webhook: Option<WebhookConfig>,
    pub(crate) log_level: LevelFilter,
    pub(crate) protected: ProtectedFiles,
}

/// The settings that only a restart can change.
#[derive(Clone)]
pub(crate) struct StartupSettings {
    pub(crate) listen: SocketAddr,
    pub(crate) admin: Option<SocketAddr>,
    pub(crate) storage: Storage,
    pub(crate) audit: AuditConfig,
    pub(crate) store: Option<RedisConfig>,
}

/// Where a gateway keeps what it must not lose.
#[derive(Clone, Debug)]
pub struct Storage {
    pub state_dir: PathBuf,
    pub keys_file: PathBuf,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        Self::load_from(&mut Files::beside(path), path)
    }

    /// Reads no policy and no lock file, which may not exist yet.
    pub fn load_for_pinning(path: &Path) -> Result<Self, Problems> {
        let mut files = Files::beside(path);
        files.skips_policies = true;
        Self::load_from(&mut files, path)
    }

    /// Whoever holds a development key can make any token, so it is for this machine alone.
    pub(crate) fn check_development_key(&self, listen: SocketAddr) -> Result<(), &'static str> {
        let is_local =
            listen.ip().is_loopback() && self.public_url.as_ref().is_none_or(is_loopback);
        match self.development_issuer() {
            Some(_) if !is_local => Err(
                "a `dev_key_file` is usable only while `listen` and `public_url` are on loopback",
            ),
            _ => Ok(()),
        }
    }

    /// The name and key of the issuer that `mcp-pep token` signs for.
    pub fn development_issuer(&self) -> Option<(&str, &Signer)> {
        self.issuers
            .iter()
            .find_map(|issuer| Some((issuer.name.as_str(), issuer.development_key.as_ref()?)))
    }

    pub(crate) fn load_from(files: &mut Files, path: &Path) -> Result<Self, Problems> {
        let source = files.source_at(path)?;
        let mut root = source.parse()?;
        root.rewrite_values(&environment::expand)?;
        let file = root.fields(&GATEWAY_KEYS)?;
        let origin = |node: &Node<'_>| match web_url(node)? {
            url if url.path() == "/" => Ok(url.origin().ascii_serialization()),
            _ => Err(node
                .problem("an origin has no path")
                .hint("write it as https://app.example.com")),
        };

        let mut config = Self {
            startup: StartupSettings::read(&file, files)?,
            public_url: file.read("public_url", public_url)?,
            allowed_origins: file
                .list("allowed_origins")?
                .iter()
                .map(origin)
                .collect::<Result<_, _>>()?,
            tls: file.read("tls", |node| tls::listener(node, files))?,
            issuers: issuer::read_all(file.need("issuers")?, files)?,
            servers: Vec::new(),
            teams: Teams::default(),
            baseline: Vec::new(),
            limits: Limits::from_fields(&file.section("limits")?)?,
            watch: file.flag("watch")?,
            console: None,
            protected: ProtectedFiles::default(),
            webhook: file.read("approval_webhook", |node| console::webhook(node, files))?,
            log_level: file.read_or_default("log_level", log_level)?,
        };
        if config.public_url.is_none() && config.startup.listen.ip().is_unspecified() {
            let problem = file
                .need("listen")?
                .problem("clients cannot call this address, so `public_url` is needed");
            return Err(problem
                .hint("add `public_url: https://mcp.example.com`")
                .into());
        }
        if let Err(why) = config.check_development_key(config.startup.listen) {
            return Err(file
                .need("issuers")?
                .problem(why)
                .hint("name a real issuer, and remove this one")
                .into());
        }
        let baseline = file
            .read("baseline", |node| policy::sources(node, files))?
            .unwrap_or_default();
        // A broken baseline is the gateway's fault, and must not pass for every team's.
        Policy::check_alone(&baseline)?;
        let shared_settings = server::SharedSettings {
            issuers: &config.issuers,
            limits: &config.limits,
            baseline: &baseline,
            has_console: config.issuers.len() == 1 || file.find("console")?.is_some(),
        };
        if file.find("servers")?.is_some() || file.find("servers_dir")?.is_none() {
            config.servers = server::read_all(file.need("servers")?, &shared_settings, files)?;
        }
        let private = [
            path,
            &config.startup.storage.state_dir,
            &config.startup.storage.keys_file,
        ];
        config.teams = file
            .read("servers_dir", |node| {
                teams::read_all(node, &private, &shared_settings, &mut config.servers, files)
            })?
            .unwrap_or_default();
        config.console = console::read(&file, &config.issuers, &config.servers)?;
        config.baseline = baseline;
        config.protected = std::mem::take(&mut files.protected);
        // The configuration may hold secrets itself, such as a header or a password.
        for secret in private
            .into_iter()
            .chain([config.startup.storage.audit_dir().as_path()])
        {
            config.protected.add_secret(secret);
        }
        if let Some(folder) = &config.teams.folder {
            // Whatever its name, a file that is added there would be loaded as a team's.
            config.protected.add_secret(&folder.join("any-team.yaml"));
        }
        Ok(config)
    }

    /// The address that clients call, with no final slash.
    pub(crate) fn public_url_at(&self, bound: SocketAddr) -> String {
        match &self.public_url {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None => format!(
                "{}://{bound}",
                if self.tls.is_some() { "https" } else { "http" }
            ),
        }
    }

    pub fn public_url(&self) -> String {
        self.public_url_at(self.startup.listen)
    }

    pub fn storage(&self) -> &Storage {
        &self.startup.storage
    }
}

impl StartupSettings {
    fn read(file: &Fields<'_, '_>, files: &mut Files) -> Result<Self, Problem> {
        let audit = file.section("audit")?;
        Ok(Self {
            listen: file.read_or_default("listen", address)?,
            admin: file.read("admin", |node| {
                address(node.fields(&ADMIN_KEYS)?.need("listen")?)
            })?,
            storage: Storage::read(file, files)?,
            store: file.read("store", |node| store::read(node, files))?,
            audit: AuditConfig {
                stdout: audit.flag("stdout")?,
                retention: audit.optional("retention")?,
                file_size: audit.checked_value(
                    "file_size",
                    |size| *size >= MIN_AUDIT_FILE_SIZE,
                    "expected 4KiB or more",
                )?,
            },
        })
    }

    /// The names of the settings in which `other` differs.
    pub(crate) fn differences(&self, other: &Self) -> Vec<&'static str> {
        let settings = [
            ("listen", self.listen == other.listen),
            ("admin.listen", self.admin == other.admin),
            (
                "state_dir",
                self.storage.state_dir == other.storage.state_dir,
            ),
            (
                "keys_file",
                self.storage.keys_file == other.storage.keys_file,
            ),
            ("audit", self.audit == other.audit),
            ("store", self.store == other.store),
        ];
        settings
            .into_iter()
            .filter(|(_, same)| !same)
            .map(|(name, _)| name)
            .collect()
    }
}

impl Storage {
    /// Reads only these two settings, so that the trail can be read while a policy is broken.
    pub fn load(path: &Path) -> Result<Self, Problem> {
        let mut files = Files::beside(path);
        let source = files.source_at(path)?;
        let mut root = source.parse()?;
        root.rewrite_values(&|text| Ok(environment::expand(text).unwrap_or(None)))?;
        let file = root.fields(&GATEWAY_KEYS)?;
        for node in ["state_dir", "keys_file"]
            .into_iter()
            .filter_map(|name| file.get(name))
        {
            environment::expand(node.text()?).map_err(|message| node.problem(message))?;
        }
        Self::read(&file, &files)
    }

    fn read(file: &Fields<'_, '_>, files: &Files) -> Result<Self, Problem> {
        let state_dir = files.resolve(&file.value::<String>("state_dir")?);
        let keys_file = file
            .read("keys_file", Node::text)?
            .map(|path| files.resolve(path));
        Ok(Self {
            keys_file: keys_file.unwrap_or_else(|| state_dir.join("keys.json")),
            state_dir,
        })
    }

    pub fn audit_dir(&self) -> PathBuf {
        self.state_dir.join("audit")
    }
}

/// A smaller file would be filled by the records that rotation and retention write themselves.
const MIN_AUDIT_FILE_SIZE: usize = 4 << 10;

fn log_level(node: &Node<'_>) -> Result<LevelFilter, Problem> {
    let name = node.one_of("level", LOG_LEVELS)?;
    name.parse::<LevelFilter>()
        .map_err(|error| node.problem(error.to_string()))
}

fn address(node: &Node<'_>) -> Result<SocketAddr, Problem> {
    let text = node.text()?;
    let local = || {
        text.starts_with("localhost:")
            .then(|| text.to_socket_addrs().ok()?.min())?
    };
    text.parse().ok().or_else(local).ok_or_else(|| {
        node.problem("expected an IP address and a port")
            .hint("write 127.0.0.1:8080, or 0.0.0.0:8080 for all interfaces")
    })
}

fn web_url(node: &Node<'_>) -> Result<Url, Problem> {
    let url = Url::parse(node.text()?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| node.problem("expected a URL that starts with http:// or https://"))?;
    if !url.username().is_empty()
        || url.password().is_some()
        || url.fragment().is_some()
        || url.as_str().contains('*')
    {
        return Err(node.problem("this URL may not hold a user name, a password, a `#` or a `*`"));
    }
    Ok(url)
}

/// A URL to which secrets go, or from which keys come.
fn secure_url(node: &Node<'_>, allow_http: bool) -> Result<Url, Problem> {
    match web_url(node)? {
        url if url.scheme() == "https" || allow_http || is_loopback(&url) => Ok(url),
        _ => Err(node
            .problem("whoever can read or alter plain http could steal or forge tokens")
            .hint("use https, or say `allow_http: true` here")),
    }
}

fn public_url(node: &Node<'_>) -> Result<Url, Problem> {
    Some(web_url(node)?)
        .filter(|url| url.query().is_none())
        .ok_or_else(|| node.problem("`public_url` has no query"))
}
