//! Reading all that a server says of itself, to compare it with the pins or to pin it.

use std::time::Duration;

use mcp_pep_common::health::Reachability;
use mcp_pep_policy::pins::{Listed, Section};
use mcp_pep_wire::json::{Document, Kind, Value};
use mcp_pep_wire::mirror;
use serde_json::json;
use tokio::time::timeout;

use super::{Backend, ClientSession, MAX_PAGES, Pages, Principal};
use crate::clearance::OwnMethod;
use crate::error::BackendError;

const TIMEOUT: Duration = Duration::from_secs(60);
/// An older server may say nothing at all to a method that it does not know.
const SECOND_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A server may also never answer the request for a list that it did not announce.
const UNANNOUNCED_LIST_TIMEOUT: Duration = Duration::from_secs(3);
/// Any other list that takes longer must not use up the time for the tools.
const SECONDARY_LIST_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const TIMED_OUT: &str = "it did not answer in time";

/// A server's instructions and definitions, in each protocol revision that it speaks.
#[derive(Default)]
pub struct Catalog {
    pub instructions: Vec<String>,
    pub entries: Vec<CatalogEntry>,
    /// The lists other than that of tools that the server announces and that failed, with the cause.
    pub unread: Vec<(Section, String)>,
    /// A sentence for each flaw in a list that did not stop the reading.
    pub flaws: Vec<String>,
}

pub struct CatalogEntry {
    pub section: Section,
    pub name: String,
    pub json: String,
    /// Whether it was listed in a revision without sessions.
    pub is_stateless: bool,
}

pub(super) struct CatalogError {
    /// This is for the log, or for the operator who runs `pin`.
    pub(super) cause: String,
    /// Why a stdio server made no handshake, or that the credential was refused. Callers may be told.
    pub(super) backend_error: Option<BackendError>,
}

/// How much of a server is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    FirstHandshake,
    AllLists,
}

impl From<String> for CatalogError {
    fn from(cause: String) -> Self {
        Self {
            cause,
            backend_error: None,
        }
    }
}

impl Catalog {
    /// `token` is a caller's, for a server whose credential comes from an exchange.
    pub async fn read(backend: &Backend, token: Option<&str>) -> Result<Self, String> {
        let principal = Principal::Gateway(token.map(str::as_bytes));
        Self::read_as(backend, principal)
            .await
            .map_err(|error| error.cause)
    }

    pub(super) fn listed(&self) -> Listed<'_> {
        let mut listed = Listed::default();
        let mut texts = self.instructions.iter().map(String::as_str);
        listed.instructions = texts.find(|text| !text.is_empty());
        for entry in &self.entries {
            listed
                .entries
                .push((entry.section, &entry.name, &entry.json));
        }
        listed
    }

    pub(super) async fn read_as(
        backend: &Backend,
        principal: Principal<'_>,
    ) -> Result<Self, CatalogError> {
        let reading = Self::read_each_revision(backend, principal, Extent::AllLists);
        let catalog = timeout(TIMEOUT, reading).await;
        let catalog = catalog.unwrap_or_else(|_| Err(TIMED_OUT.to_owned().into()));
        match catalog {
            Ok(_) => backend.health.record(&backend.settings, Reachability::Up),
            Err(_) => backend.health.note_failure(),
        }
        catalog
    }

    /// Succeeds if the server completes a handshake in some revision.
    pub(super) async fn check_handshake(backend: &Backend) -> Result<(), String> {
        let principal = Principal::Gateway(None);
        let read = Self::read_each_revision(backend, principal, Extent::FirstHandshake).await;
        read.map(drop).map_err(|error| error.cause)
    }

    /// Tries the newest allowed revision with sessions, and then the newest without.
    async fn read_each_revision(
        backend: &Backend,
        principal: Principal<'_>,
        extent: Extent,
    ) -> Result<Self, CatalogError> {
        let _check = backend.upstream.begin_own_check();
        let allowed = backend
            .settings
            .protocol_versions
            .as_deref()
            .unwrap_or(&mirror::KNOWN_VERSIONS);
        let mut catalog = Self::default();
        let mut has_answered = false;
        let mut first_cause = None;
        for stateless in [false, true] {
            let mut versions = allowed.to_vec();
            versions.retain(|version| mirror::is_stateless(version) == stateless);
            versions.sort_unstable();
            let Some(newest) = versions.last() else {
                continue;
            };
            let limit = if has_answered {
                SECOND_HANDSHAKE_TIMEOUT
            } else {
                TIMEOUT
            };
            let (mut session, handshake) = catalog
                .open_session(backend, principal, newest, &versions, limit)
                .await;
            match handshake {
                Ok(_) if extent == Extent::FirstHandshake => {
                    session.close().await;
                    return Ok(catalog);
                }
                Ok(handshake) => {
                    has_answered = true;
                    if let Err(cause) = catalog.add_lists(&mut session, &handshake, stateless).await
                    {
                        // Some servers want a credential only after the handshake.
                        let backend_error = session
                            .backend_error
                            .filter(|error| *error == BackendError::CredentialRefused);
                        return Err(CatalogError {
                            cause,
                            backend_error,
                        });
                    }
                    session.close().await;
                }
                Err(cause) => {
                    first_cause.get_or_insert(CatalogError {
                        cause,
                        backend_error: session.backend_error,
                    });
                }
            }
        }
        match first_cause {
            Some(cause) if !has_answered => Err(cause),
            _ => Ok(catalog),
        }
    }

    /// Makes the handshake in the `newest` of `versions`, or else as an older client would.
    async fn open_session<'a>(
        &mut self,
        backend: &'a Backend,
        principal: Principal<'a>,
        newest: &'static str,
        versions: &[&'static str],
        limit: Duration,
    ) -> (ClientSession<'a>, Result<Document<'static>, String>) {
        let mut session = ClientSession::new(backend, principal);
        let handshake = timeout(limit, session.open(newest)).await;
        let handshake = handshake.unwrap_or_else(|_| Err(TIMED_OUT.into()));
        if handshake.is_err() && session.was_rejected && !mirror::is_stateless(newest) {
            let older = self
                .open_as_older_client(backend, principal, versions)
                .await;
            if let Some((older_session, answer)) = older {
                return (older_session, Ok(answer));
            }
        }
        (session, handshake)
    }

    /// Some servers reject a feature or a revision that is newer than they are, instead of passing
    /// over it. This claims no feature, and tries `versions` from the last to the first.
    async fn open_as_older_client<'a>(
        &mut self,
        backend: &'a Backend,
        principal: Principal<'a>,
        versions: &[&'static str],
    ) -> Option<(ClientSession<'a>, Document<'static>)> {
        for version in versions.iter().rev() {
            let mut session = ClientSession::new(backend, principal);
            session.claims_features = false;
            match session.open(version).await {
                Ok(handshake) => {
                    self.flaws.push(format!(
                        "the first initialize was rejected, so the lists are those for {version} and no client feature"
                    ));
                    return Some((session, handshake));
                }
                Err(_) if session.was_rejected => {}
                Err(_) => break,
            }
        }
        None
    }

    async fn add_lists(
        &mut self,
        session: &mut ClientSession<'_>,
        handshake: &Document<'_>,
        is_stateless: bool,
    ) -> Result<(), String> {
        if let Some(text) = handshake
            .root()
            .at(&["result", "instructions"])
            .and_then(Value::text)
        {
            self.instructions.push(text.into_owned());
        }
        // A server may exit on a list that it lacks, so those that it announces come first.
        let mut sections = Section::ALL;
        sections.sort_by_key(|section| !announces(handshake, *section));
        for section in sections {
            let is_announced = announces(handshake, section);
            // An older server may exit on a method of an extension that it lacks.
            if section == Section::Skills && !is_announced {
                continue;
            }
            let limit = match section {
                _ if !is_announced => UNANNOUNCED_LIST_TIMEOUT,
                Section::Tools => TIMEOUT,
                _ => SECONDARY_LIST_TIMEOUT,
            };
            let listed = timeout(limit, self.add_list(session, section, is_stateless)).await;
            let name = OwnMethod::List(section).name();
            match listed.unwrap_or_else(|_| Err(format!("it did not answer {name} in time"))) {
                // A server may serve a list that it does not announce, and may fail one that it lacks.
                Err(_) if !is_announced => {}
                Err(cause) if section == Section::Tools => return Err(cause),
                Err(cause) => self.unread.push((section, cause)),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    async fn add_list(
        &mut self,
        session: &mut ClientSession<'_>,
        section: Section,
        is_stateless: bool,
    ) -> Result<(), String> {
        let method = OwnMethod::List(section);
        let mut pages = Pages::default();
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let follows_empty_cursor = params == json!({ "cursor": "" });
            let page = match session.request(method, params).await {
                Ok(Some(page)) => page,
                Ok(None) => return Ok(()),
                // An empty cursor is valid, but some servers mean by it that the list has ended.
                Err(_) if follows_empty_cursor => {
                    self.add_flaw(
                        section,
                        "gives an empty `nextCursor` that it does not accept",
                    );
                    return Ok(());
                }
                Err(cause) => return Err(cause),
            };
            let Some(result) = page.root().get("result") else {
                return Ok(());
            };
            let known = self.entries.len();
            for entry in result
                .get(section.key())
                .into_iter()
                .flat_map(Value::elements)
            {
                let Some(name) = entry.get(section.name_key()).and_then(Value::text) else {
                    self.add_flaw(section, "has an entry with no name, which is left out");
                    continue;
                };
                if pages.is_new(entry.raw()) {
                    self.entries.push(CatalogEntry {
                        section,
                        name: name.into_owned(),
                        json: entry.raw().to_owned(),
                        is_stateless,
                    });
                }
            }
            match pages.next_cursor(result, self.entries.len() > known) {
                Ok(Some(cursor)) => params = json!({ "cursor": cursor }),
                Ok(None) => return Ok(()),
                Err(flaw) => {
                    self.add_flaw(section, flaw);
                    return Ok(());
                }
            }
        }
        Err(format!("{} has more than {MAX_PAGES} pages", method.name()))
    }

    fn add_flaw(&mut self, section: Section, flaw: &str) {
        let flaw = format!("{} {flaw}", OwnMethod::List(section).name());
        if !self.flaws.contains(&flaw) {
            self.flaws.push(flaw);
        }
    }
}

fn announces(handshake: &Document<'_>, section: Section) -> bool {
    let capability: &[&str] = match section {
        Section::Templates => &["resources"],
        Section::Skills => &["extensions", "io.modelcontextprotocol/skills"],
        _ => &[section.key()],
    };
    handshake
        .root()
        .at(&["result", "capabilities"])
        .and_then(|capabilities| capabilities.at(capability))
        .is_some_and(|settings| settings.kind() != Kind::Null)
}
