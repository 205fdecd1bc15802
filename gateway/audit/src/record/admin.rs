//! The records of what people do in the console.

use mcp_pep_wire::json::{ObjectWriter, Value};

use super::field::members;
use super::{Members, Text};

members! {
    /// An operator's change to the store. Each kind of change fills the members that apply to it.
    pub struct ActionRecord {
        pub approval_id: Option<Text>,
        /// The id of the call that asked for the approval.
        pub asked_in: Option<Text>,
        pub server: Option<Text>,
        pub target: Option<Text>,
        pub vote: Option<Text>,
        /// This is `client` for a vote that came from a form in the user's client.
        pub via: Option<Text>,
        /// The budget that is reset.
        pub rule: Option<Text>,
        pub key: Option<Vec<Text>>,
        pub party: Option<PartyRecord>,
        /// The labels that are cleared.
        pub labels: Option<Vec<Text>>,
        /// The type of the change, in `act_begun` and `act_failed` only.
        pub act: Option<Text>,
        /// This is `done`, or `uncertain` if the store did not answer in time.
        pub result: Option<Text>,
        pub detail: Option<Text>,
        /// This joins the records of one change.
        pub act_id: Text,
        pub issuer: Text,
        pub user: Text,
        pub why: Text,
    }

    /// A client that a person authorized, or a server that they connected; or the end of either.
    pub struct AccessRecord {
        pub issuer: Text,
        pub user: Text,
        pub server: Option<Text>,
        pub client: Option<Text>,
        /// The client states this name itself, so it proves nothing.
        pub client_name: Option<Text>,
        pub resource: Option<Text>,
        pub scopes: Option<Vec<Text>>,
        /// This joins a consent to its revocation.
        pub grant_id: Option<Text>,
        /// This is `id-jag` where the provider consented for the person.
        pub via: Option<Text>,
        /// Why the access ended.
        pub cause: Option<Text>,
    }

    /// The operator who signed in to the console, or out of it.
    pub struct ConsoleSession {
        pub issuer: Text,
        pub user: Text,
    }
}

/// The agent or user that is blocked or unblocked, or the user whose labels are cleared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartyRecord {
    pub kind: Text,
    pub name: Text,
    /// Format 1 writes `null` for a name that is blocked at every issuer.
    pub issuer: Option<Text>,
}

impl Members for PartyRecord {
    const KEYS: &'static [&'static str] = &["kind", "name", "issuer"];

    fn write_members(&self, out: &mut ObjectWriter) {
        out.text("kind", &self.kind).text("name", &self.name);
        match &self.issuer {
            Some(issuer) => out.text("issuer", issuer),
            None => out.json("issuer", "null"),
        };
    }

    fn read_member(&mut self, key: &str, value: Value<'_>) {
        let Some(text) = value.text() else { return };
        match key {
            "kind" => self.kind = text.into(),
            "name" => self.name = text.into(),
            "issuer" => self.issuer = Some(text.into()),
            _ => {}
        }
    }
}
