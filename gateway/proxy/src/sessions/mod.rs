//! What aggregates keep for their callers in this replica. It outlives a reload.

mod client_session;
mod mailbox;
mod member_session;
mod missing;
mod table;

use table::CallerTable;

pub(crate) use client_session::{EndpointSession, SessionState, StoredMemberSession};
pub(crate) use mailbox::{Mailbox, Mailboxes};
pub(crate) use member_session::{MemberSession, SessionSlot};
pub(crate) use missing::{MissingList, MissingLists};

#[derive(Default)]
pub(crate) struct Sessions {
    /// The clients' sessions, by the caller at the aggregate and the sealed id.
    pub(crate) of_clients: CallerTable<EndpointSession>,
    /// The gateway's sessions with members, by the caller at the member.
    pub(crate) with_members: CallerTable<SessionSlot>,
    pub(crate) missing: MissingLists,
    pub(crate) mailboxes: Mailboxes,
}

impl Sessions {
    pub(crate) fn sweep(&self) {
        self.of_clients.sweep();
        self.with_members.sweep();
        self.missing.sweep();
    }
}
