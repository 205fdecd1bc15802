//! One server's settings, from `servers` or from a team's file.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_audit::policy_text::PolicyText;
use mcp_pep_auth::issuer::IssuerConfig;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_policy::yaml::{Fields, Node, Problem, Problems, Shape, Source};
use mcp_pep_policy::{Policy, keys};
use mcp_pep_proxy::settings::{
    Authorizer, BackendSettings, CredentialConfig, EndpointSettings, Feature, Limits,
    UpstreamConfig,
};
use mcp_pep_wire::mirror::KNOWN_VERSIONS;

use super::access::{
    check_clients, check_name, has_own_path, read_endpoint, read_path, trusted_issuers,
};
use super::headers::header_name;
use super::policy::{self, POLICY, Policies};
use super::{Files, PinsFile, authorizer, credential, upstream};

pub(super) const HEALTH_INTERVAL: Shape =
    Shape::Either(&[Shape::Duration, Shape::Word(&["never"])]);

keys! {
    pub SERVER_KEYS {
        url: super::URL, "The server's MCP endpoint.";
        command: List(&Text), "Or the program and arguments of a server that speaks over stdio.";
        policy (required): POLICY, "Its policy: a file, a list of files, or the policy itself.";
        mode: Word(&["enforce", "observe"]) = "enforce",
            "With `observe`, its own rules are decided and recorded, but not enforced.";
        shadow_policy: POLICY, "A policy that is decided and recorded, but never enforced.";
        pins: Text, "The lock file of approved definitions, which `mcp-pep pin` writes.";
        pins_interval: Duration = "5m", "How often the gateway compares the server with its pins.";
        health_interval: HEALTH_INTERVAL, "How often its health is checked. Default: the top level's.";
        validate: Word(&["schema", "rules"]) = "schema",
            "`rules` holds only the arguments that a rule reads to the pinned schema.";
        path: Either(&[Text, Flag]), "Where clients call it, or `false` for only through endpoints. Default /<name>/mcp.";
        audiences: List(&Text), "What a token for it may name. Default: `public_url` and `path`.";
        clients: List(&Text), "OAuth clients whose tokens are accepted with no audience.";
        issuers: List(&Text), "The issuers that it trusts. Needed once there are several.";
        dpop: Word(&["required", "optional"]) = "optional", "Whether tokens must be bound to a key.";
        scope_prefix: Text, "What the issuer puts before this server's scopes.";
        scopes_supported: List(&Text), "The scopes that clients are told to ask for first.";
        timeout: Duration = "5m", "The deadline of a whole call.";
        protocol_versions: List(&Word(&KNOWN_VERSIONS)), "The only MCP revisions that clients may use.";
        withhold: List(&Word(&Feature::NAMES)), "What the server may not ask of clients.";
        credential: Either(&[Word(&["mint", "user_oauth", "user_secret", "none"]), Map(&credential::CREDENTIAL_KEYS)]) = "mint",
            "What the gateway shows the server.";
        headers: Named(&Text), "Sent with every request.";
        pass_headers: List(&Text), "The caller's headers that go upstream, besides MCP's own.";
        pass_query: List(&Text), "The parameters of the caller's query that go upstream. Any other is refused.";
        tls: Map(&super::tls::CLIENT_TLS_KEYS), "Certificates for calling `url`.";
        proxy: Text, "The URL of a proxy for calling `url`, or `none`. Default: the top level's.";
        http2: Flag, "Forces HTTP/2, or HTTP/1.1. Default: as TLS negotiates, else HTTP/1.1.";
        request_ids: Word(&["strings", "integers"]) = "strings", "The type of the ids that the gateway gives to requests.";
        // The most impatient common server closes an unused connection after two seconds.
        idle_timeout: Duration = "1500ms", "How long an unused connection to it is kept.";
        ping_interval: Duration = "10s", "The silence after which an HTTP/2 connection is pinged, and the wait for the answer.";
        env: Named(&Text), "The command's environment.";
        cwd: Text, "The command's working folder. Default: that of this file.";
        processes: Map(&upstream::PROCESS_KEYS), "Bounds on the command's processes.";
        confine: Flag = "true", "Keeps the command from the gateway's keys, state and configuration.";
        stderr: Flag, "Passes on what the command writes to standard error.";
    }
}

const NEVER_FORWARDED_HEADERS: [&str; 6] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "dpop",
    "host",
    "origin",
];

/// One entry of `servers`: an endpoint, and the backend behind it.
pub struct ServerConfig {
    pub endpoint: EndpointSettings,
    /// With `path: false`, clients reach the server only through endpoints.
    pub has_own_path: bool,
    pub backend: Arc<BackendSettings>,
    pub policy_sources: Vec<Source>,
    /// This is empty where there is no shadow policy.
    pub shadow_sources: Vec<Source>,
    pub pins_file: Option<PinsFile>,
}

impl ServerConfig {
    pub fn name(&self) -> &str {
        &self.backend.name
    }

    /// The policy as it is written, also in `mode: observe`.
    pub fn policy(&self) -> &Policy {
        self.backend.written_policy()
    }

    pub fn own_path(&self) -> Option<&str> {
        self.has_own_path.then_some(&self.endpoint.path)
    }

    pub(super) fn url(&self) -> Option<&str> {
        if let UpstreamConfig::Http(http) = &self.backend.upstream {
            Some(http.url.as_str())
        } else {
            None
        }
    }
}

/// What `gateway.yaml` settles for every server.
pub(super) struct SharedSettings<'a> {
    pub(super) issuers: &'a [Arc<IssuerConfig>],
    pub(super) limits: &'a Limits,
    pub(super) proxy: &'a ProxySetting,
    pub(super) health_interval: Option<Duration>,
    pub(super) baseline: &'a [Source],
    pub(super) authorizers: &'a [Arc<Authorizer>],
    pub(super) has_console: bool,
    pub(super) people_can_sign_in: bool,
}

pub(super) fn read_all(
    node: &Node<'_>,
    shared_settings: &SharedSettings<'_>,
    files: &mut Files,
) -> Result<Vec<Arc<ServerConfig>>, Problems> {
    let mut servers = Vec::<Arc<ServerConfig>>::new();
    let mut problems = Problems::default();
    for (name, node) in node.entries()? {
        let server = problems.attempt(|| {
            let server = read(name.text()?, name, node, shared_settings, files)?;
            let path = server.own_path();
            match servers
                .iter()
                .find(|other| path.is_some() && other.own_path() == path)
            {
                Some(other) => Err(Problems::from(name.problem(format!(
                    "this server has the same path as `{}`",
                    other.name()
                )))),
                None => Ok(Arc::new(server)),
            }
        });
        if let Some(server) = server {
            servers.push(server);
        }
    }
    if node.entries()?.is_empty() {
        Err(node.problem("there is no server here").into())
    } else {
        problems.or(servers)
    }
}

/// `key` is what an error about the server as a whole points at.
pub(super) fn read(
    name: &str,
    key: &Node<'_>,
    node: &Node<'_>,
    shared_settings: &SharedSettings<'_>,
    files: &mut Files,
) -> Result<ServerConfig, Problems> {
    check_name(name, "a server", key)?;
    let fields = node.fields(&SERVER_KEYS)?;
    let path_node = fields.find("path")?;
    let has_own_path = has_own_path(path_node);
    let path = read_path(name, key, path_node.filter(|_| has_own_path))?;
    let upstream = upstream::read(
        &fields,
        shared_settings.limits,
        shared_settings.proxy,
        files,
    )?;
    let pass_headers: Vec<_> = fields
        .list("pass_headers")?
        .iter()
        .map(|node| header_name(node, &NEVER_FORWARDED_HEADERS))
        .collect::<Result<_, _>>()?;
    let credential = read_credential(name, key, &fields, &upstream, &pass_headers, files)?;
    if credential.of_user().is_some() && !shared_settings.people_can_sign_in {
        let problem = fields
            .need("credential")?
            .problem("users connect their accounts in the console, where nobody can sign in");
        return Err(problem
            .hint("gateway.yaml needs `sign_in`, or `console.client_id`")
            .into());
    }
    let version = |node: &Node<'_>| node.one_of("protocol version", &KNOWN_VERSIONS);
    let withheld = withheld_features(&fields)?;
    let issuers = trusted_issuers(key, &fields, shared_settings.issuers)?;

    check_clients(&fields, &issuers)?;
    let Policies {
        sources,
        live,
        observed,
        shadow,
        shadow_sources,
        pins_file,
    } = policy::read(&fields, shared_settings.baseline, files)?;
    let shadow_uses = shadow
        .iter()
        .flat_map(|(policy, _)| policy.authorizer_uses());
    let authorizer_uses = live.authorizer_uses().iter().chain(shadow_uses);
    let authorizers = authorizer::named_by(authorizer_uses, shared_settings.authorizers)?;
    let has_several_issuers = issuers.len() > 1;
    let endpoint = read_endpoint(name, path, issuers, &fields)?;
    let health_interval = fields
        .read("health_interval", health_interval)?
        .unwrap_or(shared_settings.health_interval);
    let backend = BackendSettings {
        name: name.to_owned(),
        timeout: fields.value("timeout")?,
        protocol_versions: fields.read("protocol_versions", |node| node.each(version))?,
        withheld,
        pins_interval: fields.value("pins_interval")?,
        health_interval,
        policy: Arc::new(live),
        observed: observed.map(Arc::new),
        policy_text: PolicyText::new(&sources),
        shadow,
        authorizers,
        pins_digest: pins_file.as_ref().map(|file| file.digest.clone()),
        has_several_issuers,
        pass_headers,
        pass_query: upstream::query_names(&fields, &upstream)?,
        upstream,
        credential,
    };
    Ok(ServerConfig {
        endpoint,
        has_own_path,
        backend: Arc::new(backend),
        policy_sources: sources,
        shadow_sources,
        pins_file,
    })
}

pub(super) fn health_interval(node: &Node<'_>) -> Result<Option<Duration>, Problem> {
    if node.text()? == "never" {
        return Ok(None);
    }
    let interval = node.duration();
    let with_hint = |problem: Problem| problem.hint("write a time such as 30s, or `never`");
    interval.map(Some).map_err(with_hint)
}

fn read_credential(
    name: &str,
    key: &Node<'_>,
    fields: &Fields<'_, '_>,
    upstream: &UpstreamConfig,
    pass_headers: &[http::HeaderName],
    files: &mut Files,
) -> Result<CredentialConfig, Problem> {
    let UpstreamConfig::Http(http) = upstream else {
        return Ok(CredentialConfig::None);
    };
    let credential = credential::read(name, fields, http, files)?;
    if let Some(header) = credential.header()
        && (http.headers.contains_key(&header) || pass_headers.contains(&header))
    {
        let message = format!("the gateway's credential would replace this `{header}`");
        let problem = fields.find_key("headers")?.unwrap_or(key).problem(message);
        return Err(problem.hint("add `credential: none`"));
    }
    Ok(credential)
}

fn withheld_features(fields: &Fields<'_, '_>) -> Result<Vec<Feature>, Problem> {
    let mut names = Vec::new();
    for node in fields.list("withhold")? {
        names.push(node.one_of("feature", &Feature::NAMES)?);
    }
    Ok(Feature::ALL
        .into_iter()
        .filter(|feature| names.contains(&feature.name()))
        .collect())
}
