//! All requests at once, for a list.

use std::collections::{BTreeMap, HashMap};

use super::settled::ENDING_SUFFIX;
use super::{Ending, Request, request, settled};
use crate::error::StoreError;
use crate::store::Store;

/// The store's entries as text. Parsing thousands takes long enough to delay calls, so it is a
/// step of its own, which can run on another thread.
pub struct Listing {
    current: BTreeMap<String, String>,
    archived: BTreeMap<String, String>,
}

pub struct ListedRequest {
    pub request: Request,
    pub ending: Option<Ending>,
    /// Whether the request has expired, or a later one for the same call has replaced it.
    pub is_past: bool,
}

impl Listing {
    pub async fn read(store: &Store) -> Result<Self, StoreError> {
        Ok(Self {
            current: store.scan(request::SPACE).await?,
            archived: store.scan(settled::SPACE).await?,
        })
    }

    /// Returns each request once, in no order, and leaves out the damaged ones.
    pub fn parse(self) -> Vec<ListedRequest> {
        let mut by_id = HashMap::new();
        let mut add = |request: Request, is_past| {
            let ending = self.archived.get(&format!("{}{ENDING_SUFFIX}", request.id));
            let listed = ListedRequest {
                ending: ending.and_then(|text| serde_json::from_str(text).ok()),
                request,
                is_past,
            };
            by_id.insert(listed.request.id.clone(), listed);
        };
        for (key, text) in &self.archived {
            if !key.ends_with(ENDING_SUFFIX)
                && let Ok(request) = serde_json::from_str(text)
            {
                add(request, true);
            }
        }
        for (key, text) in &self.current {
            if let Some(request) = request::parse(key, text) {
                add(request, false);
            }
        }
        by_id.into_values().collect()
    }
}
