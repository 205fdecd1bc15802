//! What is kept of a pending call besides its arguments. It is encrypted, and erased with them.

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind};
use mcp_pep_common::encoding::sha256_array;
use mcp_pep_common::text::truncated_to;
use mcp_pep_policy::SavedCall;
use mcp_pep_wire::json::{Depth, Document, quoted};
use serde::{Deserialize, Serialize};

use super::Request;
use crate::error::StoreError;
use crate::store::{Action, Step, Store};

/// The entry's key in its request's space of arguments. It ends in the version of the format.
const KEY: &str = "details-1";
const MAX_PREVIEW_ARGUMENTS: usize = 6;
const MAX_PREVIEW_BYTES: usize = 80;

#[derive(Serialize, Deserialize)]
pub struct CallDetails {
    /// The beginnings of a few arguments, each with its name, by which a list tells calls apart.
    pub preview: Vec<(String, String)>,
    /// The text of a [`SavedCall`].
    call: String,
}

impl CallDetails {
    /// `arguments` is a JSON object, and `call` is the text of a [`SavedCall`].
    pub fn new(arguments: &str, call: String) -> Self {
        Self {
            preview: preview(arguments),
            call,
        }
    }

    pub fn saved_call(&self) -> Option<SavedCall> {
        SavedCall::parse(&self.call)
    }
}

/// Picks the arguments to preview. Short values come first, since an amount or a path says more than
/// the start of a long text.
fn preview(arguments: &str) -> Vec<(String, String)> {
    let Ok(document) = Document::parse(arguments.as_bytes(), Depth::whole(Depth::MAX)) else {
        return Vec::new();
    };
    let mut members: Vec<_> = document.root().members().collect();
    members.sort_by_key(|(_, value)| value.raw().len());
    let mut preview = Vec::new();
    for (name, value) in members.into_iter().take(MAX_PREVIEW_ARGUMENTS) {
        // A name is quoted only where it could be taken for more than one.
        let is_plain = name
            .chars()
            .all(|letter| letter.is_alphanumeric() || letter == '_');
        let name = if is_plain {
            name.into_owned()
        } else {
            quoted(&name)
        };
        preview.push((
            truncated_to(&name, MAX_PREVIEW_BYTES).into_owned(),
            truncated_to(value.raw(), MAX_PREVIEW_BYTES).into_owned(),
        ));
    }
    preview
}

impl Request {
    /// The step that stores the details of a new request.
    pub fn details_step(&self, details: &CallDetails, keys: &Keys) -> Option<Step> {
        let plain = serde_json::to_vec(details).ok()?;
        let owner = self.details_owner();
        let put = Action::Put {
            value: keys.sealer.encrypt(SealKind::Arguments, &owner, &plain)?,
            expires: self.expires,
        };
        Some(put.at(self.arguments_space(), KEY))
    }

    /// Reads the call's details. A settled request has none, nor has one of version 0.1.0.
    pub async fn details(
        &self,
        store: &Store,
        keys: &Keys,
    ) -> Result<Option<CallDetails>, StoreError> {
        let Some(encrypted) = store.get(&self.arguments_space(), KEY).await? else {
            return Ok(None);
        };
        let owner = self.details_owner();
        let plain = keys
            .sealer
            .decrypt(SealKind::Arguments, &owner, encrypted.as_bytes());
        Ok(plain.and_then(|plain| serde_json::from_slice(&plain).ok()))
    }

    fn details_owner(&self) -> Owner {
        Owner(sha256_array(format!("{}/{KEY}", self.id)))
    }
}
