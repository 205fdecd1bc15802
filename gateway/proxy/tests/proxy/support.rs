//! A proxy on a temporary folder, and the tokens and requests that tests send through it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Request};
use http_body_util::BodyExt;
use mcp_pep_audit::policy_text::PolicyText;
use mcp_pep_audit::reader::{Filter, TrailReader};
use mcp_pep_audit::record::{Decision, Outcome, Record, Stop};
use mcp_pep_audit::writer::{AuditConfig, DiskReserve, Maintenance, Trail};
use mcp_pep_auth::issuer::{IssuerConfig, KeySet, KeySource};
use mcp_pep_auth::jwk::Jwk;
use mcp_pep_auth::keys::{Keys, Signer};
use mcp_pep_common::net::Peer;
use mcp_pep_policy::Policy;
use mcp_pep_policy::yaml::Source;
use mcp_pep_proxy::settings::{
    BackendSettings, CommonSettings, CredentialConfig, EndpointSettings, HttpUpstream, Limits,
    UpstreamConfig,
};
use mcp_pep_proxy::{Backend, Endpoint, Proxy, ProxyMetrics, RequestContext, Services, serve};
use mcp_pep_state::store::{self, Store};
use mcp_pep_state::sync::SharedState;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::MockUpstream;

/// This only keeps a failing test from hanging.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);
/// Every endpoint accepts tokens for this audience, besides those for its own name.
pub(crate) const SHARED_AUDIENCE: &str = "all-servers";
pub(crate) const USER: &str = "ada";

const PUBLIC_URL: &str = "https://gateway.test";
/// The issuer's name is no URL, so that the proxy fetches nothing.
const ISSUER: &str = "test-issuer";
const STATELESS_VERSION: &str = "2026-07-28";
const HOUR: Duration = Duration::from_secs(3600);
const POLICY: &str = "
rules:
  - { name: reading, effect: allow, tools: [read] }
  - { name: paying, effect: allow, tools: [pay] }
  - { name: no-erasing, effect: deny, tools: [erase] }
budgets:
  - { name: daily, tools: [pay], sum: args.amount, max: 100, window: 24h, per: [user] }
";

pub(crate) struct TestEnv {
    proxy: Arc<Proxy>,
    endpoints: Vec<Arc<Endpoint>>,
    issuer: Arc<KeySet>,
    signer: Signer,
    _maintenance: Maintenance,
    folder: TempDir,
}

/// One token's way to one endpoint.
pub(crate) struct Client {
    proxy: Arc<Proxy>,
    endpoint: Arc<Endpoint>,
    token: String,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) text: String,
}

impl TestEnv {
    pub(crate) async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let keys = Arc::new(Keys::load_or_create(&folder.path().join("keys")).unwrap());
        let trail = open_trail(folder.path(), &keys);
        let maintenance = trail.start_threads().unwrap();
        tokio::spawn(trail.clone().run_group_commit());

        let store = Store::open(folder.path(), None).await.unwrap();
        let state = SharedState::new(store, keys.clone(), trail.clone(), Default::default());
        state.sync_with_store().await;
        let metrics = ProxyMetrics::register(&mut Registry::default());
        let services = Services::new(keys, trail, Arc::new(state), metrics, None);
        let signer = Signer::from_der(&Signer::generate("ES256").unwrap(), "ES256", None).unwrap();
        Self {
            proxy: Arc::new(Proxy::new(Arc::new(services))),
            endpoints: Vec::new(),
            issuer: issuer_of(&signer),
            signer,
            _maintenance: maintenance,
            folder,
        }
    }

    /// Adds a server that takes no credential, and returns [`USER`]'s client for it.
    pub(crate) fn connect(&mut self, upstream: &MockUpstream) -> Client {
        let endpoint = self.add_server("finance", upstream, CredentialConfig::None);
        self.client(&endpoint, &self.token(USER, "finance"))
    }

    pub(crate) fn add_server(
        &mut self,
        name: &str,
        upstream: &MockUpstream,
        credential: CredentialConfig,
    ) -> Arc<Endpoint> {
        let common = Arc::new(common_settings());
        let backend = Backend::new(
            Arc::new(backend_settings(name, upstream, credential)),
            self.proxy.services.keys.clone(),
            PUBLIC_URL,
            common.limits.for_tokens(),
            None,
        );
        let endpoint = Arc::new(Endpoint::new(
            endpoint_settings(name),
            common,
            std::slice::from_ref(&self.issuer),
            Arc::new(backend.unwrap()),
        ));
        self.endpoints.push(endpoint.clone());
        self.proxy.set_endpoints(self.endpoints.iter());
        self.proxy.recheck_streams();
        endpoint
    }

    pub(crate) fn token(&self, user: &str, audience: &str) -> String {
        let claims = json!({
            "iss": ISSUER,
            "sub": user,
            "aud": audience,
            "exp": store::after(HOUR) / 1000,
        });
        self.signer.sign("at+jwt", &claims.to_string()).unwrap()
    }

    pub(crate) fn client(&self, endpoint: &Arc<Endpoint>, token: &str) -> Client {
        Client {
            proxy: self.proxy.clone(),
            endpoint: endpoint.clone(),
            token: token.to_owned(),
        }
    }

    pub(crate) fn write_file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    pub(crate) fn trail_folder(&self) -> PathBuf {
        self.proxy.services.trail.folder().to_owned()
    }

    pub(crate) fn has_open_calls(&self) -> bool {
        self.proxy.services.has_open_calls()
    }

    /// Returns the decisions so far, oldest first.
    pub(crate) async fn decisions(&self) -> Vec<Decision> {
        decisions_in(&self.records().await)
    }

    /// Returns the outcomes so far, oldest first.
    pub(crate) async fn outcomes(&self) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for record in self.records().await {
            if let Record::Outcome(outcome) = record {
                outcomes.push(outcome);
            }
        }
        outcomes
    }

    /// Committing one more record makes all earlier ones readable.
    async fn records(&self) -> Vec<Record> {
        let trail = &self.proxy.services.trail;
        let seq = trail.append(&Record::Stop(Stop));
        let deadline = tokio::time::Instant::now() + TIMEOUT;
        trail.commit(seq, deadline).await.unwrap();
        read_trail(trail.folder())
    }
}

impl Client {
    pub(crate) async fn send(&self, mut request: Request<String>) -> Reply {
        let bearer = format!("Bearer {}", self.token);
        set_header(&mut request, "authorization", &bearer);
        let peer = Peer::new(([127, 0, 0, 1], 0).into());
        let context = RequestContext::new(self.proxy.clone(), self.endpoint.clone(), peer);
        let (head, body) = serve(context, request).await.into_parts();
        let bytes = body.collect().await.unwrap().to_bytes();
        Reply {
            status: head.status.as_u16(),
            text: String::from_utf8(bytes.to_vec()).unwrap(),
        }
    }
}

impl Reply {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect(&self.text)
    }

    /// Asserts that this is the result of `Script::success`.
    #[track_caller]
    pub(crate) fn assert_success(&self) {
        assert_eq!(self.status, 200, "{}", self.text);
        let text = &self.json()["result"]["content"][0]["text"];
        assert_eq!(text, "done", "{}", self.text);
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, reason: &str) {
        let quoted = format!("\"{reason}\"");
        assert!(self.text.contains(&quoted), "no {reason} in {}", self.text);
    }
}

/// Makes a request of the 2025 revisions with exactly this body.
pub(crate) fn post(body: impl Into<String>) -> Request<String> {
    Request::post("/")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .body(body.into())
        .unwrap()
}

/// Makes a request of the stateless revision, with the headers that mirror its body.
pub(crate) fn stateless_request(method: &str, mut params: Value) -> Request<String> {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let mut request = post(message.to_string());
    set_header(&mut request, "mcp-protocol-version", STATELESS_VERSION);
    set_header(&mut request, "mcp-method", method);
    if let Some(name) = params["name"].as_str() {
        set_header(&mut request, "mcp-name", name);
    }
    request
}

pub(crate) fn tool_call(tool: &str, arguments: Value) -> Request<String> {
    stateless_request(
        "tools/call",
        json!({ "name": tool, "arguments": arguments }),
    )
}

/// Makes a call that the policy allows with no obligations.
pub(crate) fn allowed_call() -> Request<String> {
    tool_call("read", json!({}))
}

pub(crate) fn set_header(request: &mut Request<String>, name: &'static str, value: &str) {
    let value = HeaderValue::from_str(value).unwrap();
    request
        .headers_mut()
        .insert(HeaderName::from_static(name), value);
}

/// Returns what the trail's files hold now. It commits nothing.
pub(crate) fn read_trail(folder: &Path) -> Vec<Record> {
    let reader = TrailReader::open(folder).unwrap();
    let mut records = Vec::new();
    let searched = reader.search(&Filter::default(), &mut |_| {}, |stored| {
        records.push(stored.typed().unwrap());
        Ok(true)
    });
    searched.unwrap();
    records
}

pub(crate) fn decisions_in(records: &[Record]) -> Vec<Decision> {
    let mut decisions = Vec::new();
    for record in records {
        if let Record::Decision(decision) = record {
            decisions.push(Decision::clone(decision));
        }
    }
    decisions
}

fn open_trail(state_dir: &Path, keys: &Arc<Keys>) -> Arc<Trail> {
    let config = AuditConfig {
        stdout: false,
        retention: None,
        file_size: 1 << 30,
    };
    let reserve = DiskReserve::in_folder(state_dir);
    let path = state_dir.join("audit");
    Arc::new(Trail::open(path, config, keys.clone(), reserve, Default::default()).unwrap())
}

fn issuer_of(signer: &Signer) -> Arc<KeySet> {
    let config = IssuerConfig {
        name: ISSUER.into(),
        source: KeySource::Fixed,
        file_keys: Some(vec![Jwk::read(&signer.jwk).unwrap()]),
        allow_http: false,
        claims: Default::default(),
        refresh: HOUR,
        tls: Default::default(),
        proxy: Default::default(),
        token_file: None,
        introspection: None,
        development_key: None,
    };
    KeySet::start(Arc::new(config), None, Default::default())
}

fn common_settings() -> CommonSettings {
    CommonSettings {
        origin: PUBLIC_URL.into(),
        path_prefix: String::new(),
        public_url: PUBLIC_URL.into(),
        allowed_origins: Vec::new(),
        limits: Limits::default(),
        approvers_issuer: None,
        approvals_url: format!("{PUBLIC_URL}/console/approvals"),
        connect_url: format!("{PUBLIC_URL}/console/connect"),
        sign_in_issuer: None,
        webhook: None,
        known_sets: Default::default(),
        shadow_known_sets: Default::default(),
    }
}

fn endpoint_settings(name: &str) -> EndpointSettings {
    EndpointSettings {
        name: name.into(),
        path: format!("/{name}"),
        audiences: Some(vec![name.into(), SHARED_AUDIENCE.into()]),
        clients: Vec::new(),
        issuers: vec![ISSUER.into()],
        requires_dpop: false,
        scope_prefix: String::new(),
        scopes_supported: None,
    }
}

fn backend_settings(
    name: &str,
    upstream: &MockUpstream,
    credential: CredentialConfig,
) -> BackendSettings {
    let sources = [Source {
        name: "policy.yaml".into(),
        text: POLICY.into(),
    }];
    let upstream = HttpUpstream {
        url: upstream.url.clone(),
        headers: HeaderMap::new(),
        tls: Default::default(),
        proxy: Default::default(),
        http2: None,
        takes_integer_ids: false,
        idle_timeout: HOUR,
        ping_interval: HOUR,
    };
    BackendSettings {
        name: name.into(),
        policy: Arc::new(Policy::compile(&sources).unwrap()),
        policy_text: PolicyText::new(&sources),
        observed: None,
        shadow: None,
        authorizers: Vec::new(),
        pins_digest: None,
        pins_interval: HOUR,
        health_interval: None,
        upstream: UpstreamConfig::Http(upstream),
        timeout: TIMEOUT,
        credential,
        has_several_issuers: false,
        pass_headers: Vec::new(),
        pass_query: Vec::new(),
        protocol_versions: None,
        withheld: Vec::new(),
    }
}
