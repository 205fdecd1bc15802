//! Fixtures that the tests share.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use mcp_pep_audit::writer::{AuditConfig, AuditMetrics, DiskReserve, Trail};
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::yaml::Source;
use mcp_pep_policy::{Caller, ClaimNames, Context, History, Obligations, Policy, Target};
use mcp_pep_state::blocks::{Block, Blocked, SubjectKind};
use mcp_pep_state::metrics::StoreMetrics;
use mcp_pep_state::store::{Action, Applied, Mode, Step, Store};
use mcp_pep_state::sync::SharedState;
use mcp_pep_wire::json::{Depth, Document};
use prometheus_client::registry::Registry;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const ISSUER: &str = "https://issuer.test";
pub(crate) const SERVER: &str = "finance";
/// An expiry that is long past.
pub(crate) const PAST: i64 = 1;

/// What one gateway has of this crate. Instances in one folder share a store and a keys file.
pub(crate) struct Instance {
    state: SharedState,
    pub(crate) keys: Arc<Keys>,
    pub(crate) trail: Arc<Trail>,
    pub(crate) metrics: StoreMetrics,
    pub(crate) folder: Arc<TempDir>,
}

impl Deref for Instance {
    type Target = SharedState;

    fn deref(&self) -> &SharedState {
        &self.state
    }
}

impl Instance {
    /// Starts an instance on a new store.
    pub(crate) async fn start() -> Self {
        let instance = Self::open(temp_folder()).await;
        instance.sync_with_store().await;
        instance
    }

    /// Starts another instance on this one's store.
    pub(crate) async fn start_peer(&self) -> Self {
        let peer = Self::open(self.folder.clone()).await;
        peer.sync_with_store().await;
        peer
    }

    /// Opens an instance that has not read its store yet.
    pub(crate) async fn open(folder: Arc<TempDir>) -> Self {
        let store = Store::open(folder.path(), None).await.unwrap();
        let keys = Arc::new(keys_in(folder.path()));
        let trail = Arc::new(open_trail(folder.path(), &keys));
        let metrics = StoreMetrics::default();
        Self {
            state: SharedState::new(store, keys.clone(), trail.clone(), metrics.clone()),
            keys,
            trail,
            metrics,
            folder,
        }
    }

    pub(crate) async fn commit(&self, steps: impl Into<Vec<Step>>) -> Applied {
        self.store.apply(steps.into(), Mode::Commit).await.unwrap()
    }

    pub(crate) async fn get(&self, space: &str, key: &str) -> Option<String> {
        self.store.get(space, key).await.unwrap()
    }

    pub(crate) async fn accept_loss(&self) {
        let steps = self.store.accept_loss_steps().await.unwrap().unwrap();
        let applied = self.store.apply_even_if_lost(steps, Mode::Commit).await;
        assert_eq!(applied, Ok(Ok(())));
    }

    /// Empties these spaces, as a loss of the store's data would.
    pub(crate) async fn erase(&self, spaces: &[&str]) {
        let steps = spaces.iter().map(|space| Action::Clear.at(*space, ""));
        let applied = self.store.apply_even_if_lost(steps.collect(), Mode::Commit);
        assert_eq!(applied.await, Ok(Ok(())));
    }
}

fn open_trail(state_dir: &Path, keys: &Arc<Keys>) -> Trail {
    let folder = tempfile::tempdir_in(state_dir).unwrap().keep();
    let config = AuditConfig {
        stdout: false,
        retention: None,
        file_size: 1 << 20,
    };
    let reserve = DiskReserve::in_folder(&folder);
    let metrics = AuditMetrics::register(&mut Registry::default());
    Trail::open(folder.join("audit"), config, keys.clone(), reserve, metrics).unwrap()
}

pub(crate) fn temp_folder() -> Arc<TempDir> {
    Arc::new(TempDir::new().unwrap())
}

fn keys_in(folder: &Path) -> Keys {
    Keys::load_or_create(&folder.join("keys.json")).unwrap()
}

/// Keys that no instance has.
pub(crate) fn other_keys() -> Keys {
    keys_in(temp_folder().path())
}

pub(crate) fn put(value: &str, expires: i64) -> Action {
    Action::Put {
        value: value.to_owned(),
        expires,
    }
}

/// A block of this name at every issuer.
pub(crate) fn block(kind: SubjectKind, name: &str) -> Block {
    Block {
        who: Blocked {
            kind,
            name: name.to_owned(),
            issuer: None,
        },
        by: "admin".to_owned(),
        by_name: None,
        time: "2026-07-03T23:30:59Z".to_owned(),
        reason: "a test".to_owned(),
    }
}

pub(crate) fn policy(text: &str) -> Policy {
    let source = Source {
        name: "policy.yaml".to_owned(),
        text: text.into(),
    };
    Policy::compile(&[source]).unwrap_or_else(|problems| panic!("{problems}"))
}

fn document(value: &Value) -> Document<'static> {
    let text = value.to_string();
    let document = Document::parse(text.as_bytes(), Depth::whole(32)).unwrap();
    document.into_owned()
}

pub(crate) fn caller(claims: &Value) -> Caller {
    Caller::from_claims(ISSUER, document(claims), &ClaimNames::default()).unwrap()
}

pub(crate) fn user(name: &str) -> Caller {
    caller(&json!({ "sub": name, "azp": "app" }))
}

pub(crate) fn owner(name: &str) -> Owner {
    Owner::of(SERVER, &user(name))
}

pub(crate) fn context(caller: &Caller) -> Context<'_> {
    Context {
        caller,
        workload: None,
        now: "2026-07-03T23:30:59Z".parse().unwrap(),
        history: History::not_read(),
    }
}

/// The obligations of a tool call that the policy allows.
pub(crate) fn obligations(
    policy: &Policy,
    caller: &Caller,
    tool: &str,
    arguments: &Value,
) -> Obligations {
    let arguments = document(arguments);
    let selection = policy.select(Target::Tool(tool), Some(arguments.root()));
    selection.decide(&context(caller)).unwrap().obligations
}
