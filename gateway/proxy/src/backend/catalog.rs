//! Reading all that a server says of itself, to compare it with the pins or to pin it.

use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::pins::Section;
use mcp_pep_wire::json::{Document, Value};
use mcp_pep_wire::mirror;
use serde_json::json;
use tokio::time::timeout;

use super::{Backend, ClientSession, Principal};
use crate::clearance::OwnMethod;

const TIMEOUT: Duration = Duration::from_secs(60);
/// An older server may say nothing at all to a method that it does not know.
const SECOND_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PAGES: usize = 1000;
const TIMED_OUT: &str = "it did not answer in time";

/// A server's instructions and definitions, in each protocol revision that it speaks.
#[derive(Default)]
pub struct Catalog {
    pub instructions: Vec<String>,
    pub entries: Vec<CatalogEntry>,
}

pub struct CatalogEntry {
    pub section: Section,
    pub name: String,
    pub json: String,
}

impl Catalog {
    /// `token` is a caller's, for a server whose credential comes from an exchange.
    pub async fn read(backend: &Backend, token: Option<&str>) -> Result<Self, String> {
        Self::read_as(backend, Principal::Gateway(token.map(str::as_bytes))).await
    }

    pub(super) async fn read_as(
        backend: &Backend,
        principal: Principal<'_>,
    ) -> Result<Self, String> {
        let catalog = timeout(TIMEOUT, Self::read_each_revision(backend, principal)).await;
        backend.upstream.stop_processes(&Owner::GATEWAY);
        catalog.unwrap_or_else(|_| Err(TIMED_OUT.into()))
    }

    /// Tries the newest allowed revision with sessions, and then the newest without.
    async fn read_each_revision(
        backend: &Backend,
        principal: Principal<'_>,
    ) -> Result<Self, String> {
        let allowed = backend
            .settings
            .protocol_versions
            .as_deref()
            .unwrap_or(&mirror::KNOWN_VERSIONS);
        let mut catalog = Self::default();
        let mut has_answered = false;
        let mut first_cause = None;
        for stateless in [false, true] {
            let versions = allowed
                .iter()
                .filter(|version| mirror::is_stateless(version) == stateless);
            let Some(version) = versions.max() else {
                continue;
            };
            let mut session = ClientSession::new(backend, principal);
            let limit = if has_answered {
                SECOND_HANDSHAKE_TIMEOUT
            } else {
                TIMEOUT
            };
            let handshake = timeout(limit, session.open(version)).await;
            match handshake.unwrap_or_else(|_| Err(TIMED_OUT.into())) {
                Ok(handshake) => {
                    has_answered = true;
                    catalog.add_all(&mut session, &handshake).await?;
                    session.close().await;
                }
                Err(cause) => {
                    first_cause.get_or_insert(cause);
                }
            }
        }
        match first_cause {
            Some(cause) if !has_answered => Err(cause),
            _ => Ok(catalog),
        }
    }

    async fn add_all(
        &mut self,
        session: &mut ClientSession<'_>,
        handshake: &Document<'_>,
    ) -> Result<(), String> {
        if let Some(text) = handshake
            .root()
            .at(&["result", "instructions"])
            .and_then(Value::text)
        {
            self.instructions.push(text.into_owned());
        }
        for section in Section::ALL {
            let capability = match section {
                Section::Templates => "resources",
                _ => section.key(),
            };
            let listed = self.add_list(session, section).await;
            // A server may serve a list that it does not announce, and may fail one that it lacks.
            if handshake
                .root()
                .at(&["result", "capabilities", capability])
                .is_some()
            {
                listed?;
            }
        }
        Ok(())
    }

    async fn add_list(
        &mut self,
        session: &mut ClientSession<'_>,
        section: Section,
    ) -> Result<(), String> {
        let method = OwnMethod::List(section);
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let Some(page) = session.request(method, params).await? else {
                return Ok(());
            };
            if let Some(list) = page.root().at(&["result", section.key()]) {
                for entry in list.elements() {
                    if let Some(name) = entry.get(section.name_key()).and_then(Value::text) {
                        self.entries.push(CatalogEntry {
                            section,
                            name: name.into_owned(),
                            json: entry.raw().to_owned(),
                        });
                    }
                }
            }
            match page
                .root()
                .at(&["result", "nextCursor"])
                .and_then(Value::text)
            {
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok(()),
            }
        }
        Err(format!("{} has more than {MAX_PAGES} pages", method.name()))
    }
}
