//! Dynamic client registration (RFC 7591). The client's id is its registration, encrypted.

use jiff::Timestamp;
use mcp_pep_auth::keys::SealKind;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Client, Clients, stated_name};

/// Clients keep their ids, so this is a stored format. The prefix of an id names its version.
#[derive(Serialize, Deserialize)]
struct Registration {
    name: String,
    redirect_uris: Vec<String>,
}

impl Clients {
    /// Returns the registration's response, or `None` if no redirect URI is permitted.
    ///
    /// Every client is public. A secret that anybody can get by asking would prove nothing.
    pub(crate) fn register(&self, metadata: &Value) -> Option<Value> {
        let registration = Registration {
            name: stated_name(metadata),
            redirect_uris: self.permitted_redirects(metadata),
        };
        if registration.redirect_uris.is_empty() {
            return None;
        }
        let plain = serde_json::to_vec(&registration).ok()?;
        let id = self
            .keys
            .sealer
            .encrypt(SealKind::RegisteredClient, &self.owner, &plain)?;
        Some(json!({
            "client_id": id,
            "client_id_issued_at": Timestamp::now().as_second(),
            "client_name": registration.name,
            "redirect_uris": registration.redirect_uris,
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        }))
    }

    pub(super) fn registered(&self, id: &str) -> Option<Client> {
        let plain =
            self.keys
                .sealer
                .decrypt(SealKind::RegisteredClient, &self.owner, id.as_bytes())?;
        let registration: Registration = serde_json::from_slice(&plain).ok()?;
        Some(Client {
            id: id.to_owned(),
            name: registration.name,
            redirect_uris: registration.redirect_uris,
            publisher: None,
            keys: Vec::new(),
            must_authenticate: false,
        })
    }
}
