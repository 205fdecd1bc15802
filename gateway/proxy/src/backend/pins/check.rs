//! When a server's definitions are read again and compared with its pins. One such reading is a check.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::Target;
use mcp_pep_wire::json::{Depth, Document, Value};

use super::PinVerifier;
use crate::backend::{Backend, Catalog, Principal};
use crate::error::BackendError;
use crate::services::Services;

/// After a failed check, calls are refused for this long before another is tried.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A list of prompts or templates that failed is read again after this long, at the latest.
const UNREAD_RETRY_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(super) struct Check {
    began: Instant,
    /// What calls are told if the check failed.
    failure: Option<BackendError>,
    /// The caller whose user's own credential was used. Another user's credential may be able to
    /// read a list that this one could not.
    reader: Option<Owner>,
}

impl Check {
    fn was_made_by_other_than(&self, caller: &Owner) -> bool {
        self.reader.is_some_and(|reader| reader != *caller)
    }
}

/// Returns the caller, if the server is read with that user's own credential.
fn reader_of(backend: &Backend, principal: Principal<'_>) -> Option<Owner> {
    match (backend.settings.credential.of_user(), principal) {
        (Some(_), Principal::Caller(caller)) => Some(*caller.owner()),
        _ => None,
    }
}

impl PinVerifier {
    /// Asks for a new check if the server's notification says that a list changed.
    pub(crate) fn on_notification(&self, message: &[u8]) {
        if memchr::memmem::find(message, b"list_changed").is_some()
            && let Ok(document) = Document::parse_response(message, Depth::indexed(2))
            && let Some(method) = document.root().get("method").and_then(Value::text)
            && method.ends_with("/list_changed")
        {
            self.invalidate();
        }
    }

    /// Asks for a new check if the last one, with another user's credential, left `target` uncompared.
    pub(crate) fn invalidate_if_unread_by_other(&self, target: Target<'_>, caller: &Owner) {
        if self.check_compared(target).is_ok() {
            return;
        }
        let last_check = *self.last_check.lock();
        if last_check.is_some_and(|check| check.was_made_by_other_than(caller)) {
            self.invalidate();
        }
    }

    fn invalidate(&self) {
        self.is_invalidated.store(true, Ordering::Relaxed);
    }

    /// True until the server's definitions have been compared with the pins again.
    pub(crate) fn needs_check(&self) -> bool {
        self.is_invalidated.load(Ordering::Relaxed) || self.last_check.lock().is_none()
    }

    pub(in crate::backend) fn is_checking(&self) -> bool {
        self.checking.try_lock().is_err()
    }

    /// Reads the server's lists, unless another call just did.
    pub(crate) async fn check_now(
        &self,
        backend: &Backend,
        services: &Services,
        principal: Principal<'_>,
    ) -> Result<(), BackendError> {
        let arrived = Instant::now();
        let _checking = self.checking.lock().await;
        if !self.needs_check() {
            return Ok(());
        }
        // One check serves all the calls that waited for it. Otherwise a server that often
        // announces changes would queue them.
        let last_check = *self.last_check.lock();
        if let Some(Check {
            began,
            failure,
            reader,
        }) = last_check
        {
            if failure.is_none() && began >= arrived {
                return Ok(());
            }
            if let Some(failure) = failure
                && began + RETRY_DELAY > arrived
                && reader == reader_of(backend, principal)
                && failure != BackendError::CredentialRefused
            {
                return Err(failure);
            }
        }
        self.findings
            .read_once(&services.state.store)
            .await
            .map_err(BackendError::Store)?;
        *self.last_check.lock() = None;
        self.is_invalidated.store(false, Ordering::Relaxed);
        self.compare_with_server(backend, services, principal).await
    }

    /// Makes the periodic check. Where the gateway has no credential of its own, the next call does.
    pub(in crate::backend) async fn recheck(&self, backend: &Backend, services: &Services) {
        let last_check = *self.last_check.lock();
        let mut interval = backend.settings.pins_interval;
        if !self.unread.read().is_empty() {
            interval = interval.min(UNREAD_RETRY_DELAY);
        }
        let is_due = last_check.is_some_and(|check| check.began.elapsed() >= interval);
        let has_failed = last_check.is_some_and(|check| check.failure.is_some());
        let principal = Principal::Gateway(None);
        if backend.settings.credential.needs_callers_token() {
            if is_due {
                self.invalidate();
            }
        } else if self.needs_check() && !has_failed {
            self.check_now(backend, services, principal).await.ok();
        } else if is_due && let Ok(_checking) = self.checking.try_lock() {
            self.compare_with_server(backend, services, principal)
                .await
                .ok();
        }
    }

    fn note_unread(&self, catalog: &Catalog) {
        let mut unread = Vec::new();
        for (section, cause) in &catalog.unread {
            if self.pins.names(*section).next().is_some() {
                tracing::warn!(
                    server = self.server,
                    kind = section.noun(),
                    cause,
                    "cannot compare one of the server's lists with its pins, so what is pinned from it is refused"
                );
                unread.push(*section);
            }
        }
        *self.unread.write() = unread;
    }

    async fn compare_with_server(
        &self,
        backend: &Backend,
        services: &Services,
        principal: Principal<'_>,
    ) -> Result<(), BackendError> {
        let began = Instant::now();
        let catalog = Catalog::read_as(backend, principal).await;
        match &catalog {
            Ok(catalog) => {
                for text in &catalog.instructions {
                    self.admits_instructions(services, text);
                }
                for entry in &catalog.entries {
                    self.admits(services, entry.section, &entry.name, &entry.json);
                }
                self.note_unread(catalog);
                let running = self.pins.closest_version(&catalog.listed());
                *self.running.lock() = running;
            }
            Err(error) => {
                tracing::warn!(
                    server = self.server,
                    cause = error.cause,
                    "cannot compare the server with its pins, so its calls are refused"
                );
                self.invalidate();
            }
        }
        let reader = reader_of(backend, principal);
        let failure = catalog.err().map(|error| match error.backend_error {
            Some(BackendError::Process { fault, .. }) => {
                BackendError::Process { sent: false, fault }
            }
            Some(BackendError::CredentialRefused) if reader.is_some() => {
                BackendError::CredentialRefused
            }
            _ => BackendError::Unavailable { sent: false },
        });
        *self.last_check.lock() = Some(Check {
            began,
            failure,
            reader,
        });
        failure.map_or(Ok(()), Err)
    }
}
