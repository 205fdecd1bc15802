//! What endpoints have found out about a server. None of it is particular to a caller.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mcp_pep_policy::Kind;
use mcp_pep_wire::json::{Depth, Document, Value};
use mcp_pep_wire::mirror::{self, MirroredArgument};
use parking_lot::{Mutex, RwLock};

use super::Backend;
use crate::sessions::SessionSlot;
use crate::settings::BackendSettings;

/// A server may be upgraded, so what it lacks and what it lists are found out again after this long.
const LIFETIME: Duration = Duration::from_secs(600);
/// Any caller can have a request rejected, and must not make the others ask the server anew each time.
const MIN_TIME_BETWEEN_RESETS: Duration = Duration::from_secs(10);
/// A server can invent names without end.
const MAX_NAMES: usize = 20_000;

/// A part of the protocol that a server may or may not support.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ProtocolFeature {
    Stateless,
    Sessions,
    GetStream,
    Listen,
}

#[derive(Default)]
pub(crate) struct Observed {
    /// What `protocol_versions` settles, and nothing changes.
    configured: Vec<(ProtocolFeature, bool)>,
    features: RwLock<HashMap<ProtocolFeature, Finding>>,
    tools: RwLock<HashMap<String, Listed>>,
    prompts: RwLock<HashMap<String, Listed>>,
    last_reset: Mutex<Option<Instant>>,
    /// Callers that come together wait for one `server/discover`.
    pub(crate) discovering: tokio::sync::Mutex<()>,
    /// The session of the process that all callers share, where they do.
    pub(crate) shared_session: Arc<SessionSlot>,
}

enum Finding {
    Has,
    LacksSince(Instant),
}

struct Listed {
    at: Instant,
    mirrored: Arc<[MirroredArgument]>,
}

impl Observed {
    /// After a reload, `previous` is the backend of the same name.
    pub(super) fn new(settings: &BackendSettings, previous: Option<&Backend>) -> Arc<Self> {
        if let Some(previous) = previous
            && previous.settings.upstream.is_same_as(&settings.upstream)
            && previous.settings.protocol_versions == settings.protocol_versions
        {
            return previous.observed.clone();
        }
        let mut configured = Vec::new();
        if let Some(versions) = &settings.protocol_versions {
            let is_stateless = |version: &&str| mirror::is_stateless(version);
            if versions.iter().all(is_stateless) {
                configured = vec![
                    (ProtocolFeature::Stateless, true),
                    (ProtocolFeature::Sessions, false),
                ];
            } else if !versions.iter().any(is_stateless) {
                configured = vec![
                    (ProtocolFeature::Stateless, false),
                    (ProtocolFeature::Sessions, true),
                ];
            }
        }
        Arc::new(Self {
            configured,
            ..Self::default()
        })
    }

    /// Returns `None` while it is not known.
    pub(crate) fn has(&self, feature: ProtocolFeature) -> Option<bool> {
        if let Some((_, has)) = self.configured.iter().find(|(known, _)| *known == feature) {
            return Some(*has);
        }
        match self.features.read().get(&feature)? {
            Finding::Has => Some(true),
            Finding::LacksSince(time) => (time.elapsed() < LIFETIME).then_some(false),
        }
    }

    pub(crate) fn note(&self, feature: ProtocolFeature, has: bool) {
        let finding = if has {
            Finding::Has
        } else {
            Finding::LacksSince(Instant::now())
        };
        self.features.write().insert(feature, finding);
    }

    pub(crate) fn forget(&self, feature: ProtocolFeature) {
        self.features.write().remove(&feature);
    }

    /// The server has rejected a request that fitted what was known of it, so it may have changed.
    pub(crate) fn forget_all(&self) {
        let mut last_reset = self.last_reset.lock();
        if last_reset.is_some_and(|time| time.elapsed() < MIN_TIME_BETWEEN_RESETS) {
            return;
        }
        *last_reset = Some(Instant::now());
        self.features.write().clear();
        self.tools.write().clear();
    }

    fn names(&self, kind: Kind) -> &RwLock<HashMap<String, Listed>> {
        match kind {
            Kind::Prompt => &self.prompts,
            _ => &self.tools,
        }
    }

    /// Notes that the server lists this tool or prompt.
    pub(crate) fn note_listed(&self, kind: Kind, name: &str, entry: Value<'_>) {
        let listed = Listed {
            at: Instant::now(),
            mirrored: mirrored_arguments(entry).into(),
        };
        let mut names = self.names(kind).write();
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.insert(name.to_owned(), listed);
    }

    /// If the server has lately listed this name, returns the arguments that go in headers.
    pub(crate) fn listed(&self, kind: Kind, name: &str) -> Option<Arc<[MirroredArgument]>> {
        let names = self.names(kind).read();
        let listed = names.get(name)?;
        (listed.at.elapsed() < LIFETIME).then(|| listed.mirrored.clone())
    }
}

fn mirrored_arguments(tool: Value<'_>) -> Vec<MirroredArgument> {
    let schema = tool.get("inputSchema").map_or("", Value::raw);
    if !schema.contains("x-mcp-header") {
        return Vec::new();
    }
    match Document::parse_response(schema.as_bytes(), Depth::whole(Depth::MAX)) {
        Ok(schema) => MirroredArgument::all_in(schema.root()),
        Err(_) => Vec::new(),
    }
}
