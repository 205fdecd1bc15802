//! Bringing a client's cancellation or reply to the call that waits for it, in whichever replica.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_state::caller_space::{CallerSpace, SpaceKind};
use mcp_pep_state::error::StoreError;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::services::Services;

static MAIL: SpaceKind = SpaceKind {
    name: "endpoint-mail-1",
    seal: SealKind::Mail,
    lifetime: Duration::from_secs(5),
    max_entries: 32,
};
/// How often a call that is still waiting looks in a shared store.
const POLL_INTERVAL: Duration = Duration::from_millis(300);

type Address = (Owner, String);

#[derive(Clone, Default)]
pub(crate) struct Mailboxes(Arc<Mutex<HashMap<Address, oneshot::Sender<Bytes>>>>);

/// Receives one message for one call. Dropping it frees its address.
pub(crate) struct Mailbox {
    all: Mailboxes,
    address: Address,
    receiver: oneshot::Receiver<Bytes>,
    /// This is set when the store is first waited for.
    next_poll: Option<Instant>,
}

impl Mailboxes {
    pub(crate) fn open(&self, owner: &Owner, key: String) -> Mailbox {
        let (sender, receiver) = oneshot::channel();
        let address = (*owner, key);
        self.0.lock().insert(address.clone(), sender);
        Mailbox {
            all: self.clone(),
            address,
            receiver,
            next_poll: None,
        }
    }

    /// A message for which nobody waits is dropped.
    pub(crate) async fn deliver(
        &self,
        services: &Services,
        owner: &Owner,
        key: String,
        message: Bytes,
    ) -> Result<(), StoreError> {
        let address = (*owner, key);
        let local = self.0.lock().remove(&address);
        if let Some(sender) = local {
            sender.send(message).ok();
        } else if services.state.store.is_shared() {
            space(services, owner).put(&address.1, &message).await?;
        }
        Ok(())
    }
}

impl Mailbox {
    /// Waits for the message. Nothing is lost if the future is dropped.
    pub(crate) async fn receive(&mut self, services: &Services) -> Bytes {
        if services.state.store.is_shared() {
            return Box::pin(self.receive_from_any_replica(services)).await;
        }
        self.receive_here().await
    }

    async fn receive_here(&mut self) -> Bytes {
        if !self.receiver.is_terminated()
            && let Ok(message) = (&mut self.receiver).await
        {
            return message;
        }
        // A later call has taken the address.
        std::future::pending().await
    }

    async fn receive_from_any_replica(&mut self, services: &Services) -> Bytes {
        loop {
            let next_poll = *self
                .next_poll
                .get_or_insert_with(|| Instant::now() + POLL_INTERVAL);
            if let Ok(message) = timeout_at(next_poll, self.receive_here()).await {
                return message;
            }
            self.next_poll = None;
            let (owner, key) = &self.address;
            let stored = space(services, owner).get(key).await;
            if let Some(message) = stored.ok().and_then(|entry| entry.value) {
                return message.into();
            }
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.receiver.close();
        let mut all = self.all.0.lock();
        if all
            .get(&self.address)
            .is_some_and(oneshot::Sender::is_closed)
        {
            all.remove(&self.address);
        }
    }
}

fn space<'a>(services: &'a Services, owner: &'a Owner) -> CallerSpace<'a> {
    CallerSpace::new(&services.state.store, &services.keys, &MAIL, owner)
}
