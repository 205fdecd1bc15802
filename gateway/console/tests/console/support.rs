//! A console on a temporary folder, and the tokens, cookies and requests that tests send to it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use http::HeaderMap;
use http_body_util::BodyExt;
use mcp_pep_audit::policy_text::PolicyText;
use mcp_pep_audit::reader::{Filter, StoredRecord, TrailReader};
use mcp_pep_audit::record::{Record, Stop};
use mcp_pep_audit::writer::{AuditConfig, DiskReserve, Maintenance, Trail};
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::issuer::{IssuerConfig, KeySet, KeySource};
use mcp_pep_auth::jwk::Jwk;
use mcp_pep_auth::keys::{Keys, SealKind, Signer};
use mcp_pep_auth::token::TokenLimits;
use mcp_pep_common::encoding::{base64, sha256, sha256_array};
use mcp_pep_common::net::Peer;
use mcp_pep_console::{
    Console, ConsoleConfig, ConsoleContext, ConsoleServices, EndpointSummary, ServerSummary,
    SignInConfig, respond,
};
use mcp_pep_policy::Policy;
use mcp_pep_policy::yaml::Source;
use mcp_pep_state::approval::{Request, State};
use mcp_pep_state::store::{self, Action, Mode, NEVER, Step, Store};
use mcp_pep_state::sync::SharedState;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const PUBLIC_URL: &str = "https://gateway.test";
pub(crate) const CONSOLE_URL: &str = "https://gateway.test/console";
pub(crate) const SERVER_URL: &str = "https://gateway.test/finance";
/// The issuer's name is no URL, so that the console fetches nothing.
pub(crate) const ISSUER: &str = "test-issuer";
pub(crate) const CLIENT_ID: &str = "console";
const HOUR: Duration = Duration::from_secs(3600);
const POLICY: &str = "
rules:
  - { name: pay, effect: allow, tools: [pay] }
  - { name: large, effect: require_approval, tools: [pay], approvers: { roles: [manager] } }
budgets:
  - { name: daily, tools: [pay], sum: args.amount, max: 300_000, window: 24h, per: [user] }
";

/// A user's name, and their one role.
#[derive(Clone, Copy)]
pub(crate) struct User(pub(crate) &'static str, pub(crate) &'static str);

pub(crate) const ADMIN: User = User("ada", "admin");
pub(crate) const AUDITOR: User = User("audrey", "auditor");
pub(crate) const MANAGER: User = User("mia", "manager");
/// The user for whom every held call is made.
pub(crate) const REQUESTER: User = User("rob", "staff");
pub(crate) const OUTSIDER: User = User("otto", "staff");

pub(crate) struct TestEnv {
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    keys: Arc<Keys>,
    signer: Signer,
    _maintenance: Maintenance,
    pub(crate) folder: TempDir,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

pub(crate) struct Session {
    pub(crate) cookie: String,
    pub(crate) form_token: String,
}

impl Reply {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect(&self.text)
    }

    #[track_caller]
    pub(crate) fn assert_has(&self, status: u16, text: &str) {
        assert_eq!(self.status, status, "{}", self.text);
        assert!(self.text.contains(text), "no {text} in {}", self.text);
    }
}

impl TestEnv {
    pub(crate) async fn new() -> Self {
        Self::with_issuer(ISSUER).await
    }

    /// Its console trusts another issuer than [`ISSUER`], for the tests that sign in.
    pub(crate) async fn with_issuer(issuer: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let keys = Arc::new(Keys::load_or_create(&folder.path().join("keys")).unwrap());
        let trail = open_trail(&folder, &keys);
        let maintenance = trail.start_threads().unwrap();
        tokio::spawn(trail.clone().run_group_commit());

        let store = Store::open(folder.path(), None).await.unwrap();
        let state = SharedState::new(store, keys.clone(), trail.clone(), Default::default());
        state.sync_with_store().await;
        let services = ConsoleServices {
            trail,
            trail_reads: Default::default(),
            state: Arc::new(state),
            servers: ArcSwap::from_pointee(vec![finance_server()]),
        };
        let signer = Signer::from_der(&Signer::generate("ES256").unwrap(), "ES256", None).unwrap();
        Self {
            services: Arc::new(services),
            console: Arc::new(console(issuer, &signer, &keys)),
            keys,
            signer,
            _maintenance: maintenance,
            folder,
        }
    }

    /// Signs a token for the console. `overrides` adds or replaces claims.
    pub(crate) fn token(&self, user: User, overrides: Value) -> String {
        let mut claims = json!({
            "iss": ISSUER,
            "sub": user.0,
            "roles": [user.1],
            "aud": CONSOLE_URL,
            "exp": store::after(HOUR) / 1000,
        });
        for (name, value) in overrides.as_object().unwrap() {
            claims[name] = value.clone();
        }
        self.signer.sign("at+jwt", &claims.to_string()).unwrap()
    }

    /// Sends `call`, which is a method and a path below `/console`, such as `GET /blocks`.
    pub(crate) async fn send(&self, call: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (method, target) = call.split_once(' ').unwrap();
        let mut request = http::Request::builder()
            .method(method)
            .uri(format!("/console{target}"));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(body.to_owned()).unwrap();
        let path = target.split('?').next().unwrap().to_owned();
        let peer = Peer::new(([127, 0, 0, 1], 0).into());
        let response = respond(
            self.services.clone(),
            self.console.clone(),
            peer,
            path,
            request,
        )
        .await;
        let (head, body) = response.into_parts();
        let bytes = body.collect().await.unwrap().to_bytes();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text: String::from_utf8(bytes.to_vec()).unwrap(),
        }
    }

    pub(crate) async fn with_token(&self, token: &str, call: &str, body: &str) -> Reply {
        let bearer = format!("Bearer {token}");
        self.send(call, &[("authorization", &bearer)], body).await
    }

    pub(crate) async fn get(&self, user: User, path: &str) -> Reply {
        let token = self.token(user, json!({}));
        self.with_token(&token, &format!("GET /api{path}"), "")
            .await
    }

    pub(crate) async fn post(&self, user: User, path: &str, body: Value) -> Reply {
        let token = self.token(user, json!({}));
        self.with_token(&token, &format!("POST /api{path}"), &body.to_string())
            .await
    }

    /// Makes the cookie and the store's entry that a sign-in leaves. Replicas of different versions
    /// share both, so their format is spelled out here.
    pub(crate) async fn session(&self, user: User) -> Session {
        let form_token = format!("form-token-{}", base64(user.0));
        let session =
            json!({ "user": user.0, "name": user.0, "roles": [user.1], "form_token": form_token });
        let plain = json!([store::after(HOUR), session]).to_string();
        let owner = Owner(sha256_array(
            json!([PUBLIC_URL, ISSUER, CLIENT_ID]).to_string(),
        ));
        let sealed = self
            .keys
            .sealer
            .seal(SealKind::Browser, &owner, plain.as_bytes())
            .unwrap();
        self.put("console-sessions", &base64(sha256(&form_token)), "")
            .await;
        Session {
            cookie: format!("__Host-mcp-pep-session={sealed}"),
            form_token,
        }
    }

    pub(crate) async fn page(&self, user: User, path: &str) -> Reply {
        let session = self.session(user).await;
        self.send(&format!("GET {path}"), &[("cookie", &session.cookie)], "")
            .await
    }

    pub(crate) async fn submit(&self, session: &Session, path: &str, fields: &str) -> Reply {
        let headers = [("cookie", session.cookie.as_str()), ("origin", PUBLIC_URL)];
        let form = format!("token={}&{fields}", session.form_token);
        self.send(&format!("POST {path}"), &headers, &form).await
    }

    /// Stores a call of [`REQUESTER`] that waits for a manager, and returns its page's path.
    pub(crate) async fn hold_call(&self, arguments: &str) -> String {
        let request = Request {
            id: "abc-1".into(),
            state: State::Pending,
            server: "finance".into(),
            method: "tools/call".into(),
            target: "pay".into(),
            issuer: ISSUER.into(),
            user: REQUESTER.0.into(),
            user_name: None,
            client: None,
            agent: None,
            claims: Default::default(),
            rules: vec!["large".into()],
            reasons: Vec::new(),
            votes: Vec::new(),
            withdrawals: Vec::new(),
            elicitation: None,
            call_id: "call-1".into(),
            created: "2026-01-01T00:00:00Z".into(),
            expires: store::after(HOUR),
            is_repeat: false,
            repeats: None,
            arguments_size: Some(arguments.len()),
            labels: Vec::new(),
            queue: "queue".into(),
        };
        let mut steps = request.replace_steps(None);
        steps.extend(request.creation_steps(arguments, &self.keys, 10).unwrap());
        self.apply(steps).await;
        format!("/approvals/{}", request.id)
    }

    pub(crate) async fn put(&self, space: &str, key: &str, value: &str) {
        let put = Action::Put {
            value: value.into(),
            expires: NEVER,
        };
        self.apply(vec![put.at(space, key)]).await;
    }

    pub(crate) async fn apply(&self, steps: Vec<Step>) {
        let applied = self.services.state.store.apply(steps, Mode::Commit).await;
        assert_eq!(applied, Ok(Ok(())));
    }

    /// Adds a record to the trail, and waits until it and all earlier ones can be read.
    pub(crate) async fn append(&self, record: Record) {
        let trail = &self.services.trail;
        let deadline = tokio::time::Instant::now() + HOUR;
        trail.commit(trail.append(&record), deadline).await.unwrap();
    }

    /// Appends the record that has these members, its `type` among them.
    pub(crate) async fn append_json(&self, members: Value) {
        let line = members.to_string();
        let stored = StoredRecord::parse(line.as_bytes()).unwrap();
        self.append(stored.typed().unwrap()).await;
    }

    /// Returns the records that the console has written, oldest first.
    pub(crate) async fn records(&self) -> Vec<Record> {
        self.append(Record::Stop(Stop)).await;
        let reader = TrailReader::open(self.services.trail.folder()).unwrap();
        let mut records = Vec::new();
        let searched = reader.search(&Filter::default(), &mut |_| {}, |stored| {
            records.push(stored.typed().unwrap());
            Ok(true)
        });
        searched.unwrap();
        records.retain(|record| !matches!(record, Record::Checkpoint(_) | Record::Stop(_)));
        records
    }
}

fn open_trail(folder: &TempDir, keys: &Arc<Keys>) -> Arc<Trail> {
    let config = AuditConfig {
        stdout: false,
        retention: None,
        file_size: 1 << 30,
    };
    let reserve = DiskReserve::in_folder(folder.path());
    let path = folder.path().join("audit");
    Arc::new(Trail::open(path, config, keys.clone(), reserve, Default::default()).unwrap())
}

fn endpoint(name: &str, issuer: &str) -> EndpointSummary {
    EndpointSummary {
        name: name.into(),
        url: format!("{PUBLIC_URL}/{name}"),
        issuers: vec![issuer.into()],
    }
}

fn finance_server() -> ServerSummary {
    let sources = [Source {
        name: "finance.yaml".into(),
        text: POLICY.into(),
    }];
    ServerSummary {
        name: "finance".into(),
        audiences: vec![SERVER_URL.into()],
        policy: Arc::new(Policy::compile(&sources).unwrap()),
        is_observing: false,
        policy_text: PolicyText::new(&sources),
        health: Box::new(Default::default),
    }
}

fn console(issuer_name: &str, signer: &Signer, keys: &Arc<Keys>) -> Console {
    let issuer = Arc::new(IssuerConfig {
        name: issuer_name.into(),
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
    });
    let sign_in = SignInConfig {
        issuer: issuer.clone(),
        client_id: CLIENT_ID.into(),
        client_secret: None,
        scopes: vec!["openid".into()],
        session: HOUR,
    };
    let config = ConsoleConfig {
        issuer: issuer_name.into(),
        audiences: None,
        admins: vec![ADMIN.1.into()],
        auditors: vec![AUDITOR.1.into()],
        sign_in: Some(sign_in),
        authorization_server: None,
    };
    let context = ConsoleContext {
        public_url: PUBLIC_URL.into(),
        endpoints: vec![
            endpoint("finance", ISSUER),
            endpoint("machines", "another-issuer"),
        ],
        broken_teams: Vec::new(),
        keys: keys.clone(),
        issuers: vec![KeySet::start(issuer, None, Default::default())],
        token_limits: TokenLimits {
            token_size: 16 << 10,
            token_cache: 1 << 20,
        },
        body_timeout: HOUR,
        sign_in_endpoints: Vec::new(),
        user_credentials: Default::default(),
    };
    Console::new(config, context)
}
