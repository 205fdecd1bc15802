//! The claims that an approver must share with the caller, under a rule's `same`.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::{Approval, Caller};
use serde::{Deserialize, Serialize};

/// One person's claims that rules compare under `same`: for each path, the pseudonym of its value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedClaims(BTreeMap<String, String>);

impl SharedClaims {
    /// Leaves out a claim that the person lacks, or that is not one string or number.
    pub fn of<'a>(
        person: &Caller,
        rules: impl IntoIterator<Item = &'a Arc<Approval>>,
        keys: &Keys,
    ) -> Self {
        let mut claims = BTreeMap::new();
        for rule in rules {
            if let (Some(path), Some(value)) = (&rule.same, rule.shared_claim(person)) {
                claims.insert(path.as_str().to_owned(), keys.store_pseudonym(&value));
            }
        }
        Self(claims)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the claims of another token of the same person. One on which the two disagree is dropped.
    pub fn merge(&mut self, other: Self) {
        for (path, value) in other.0 {
            let earlier = self.0.remove(&path);
            if earlier.is_none_or(|earlier| earlier == value) {
                self.0.insert(path, value);
            }
        }
    }

    /// The paths at which both people have one value.
    pub fn in_common_with(&self, other: &Self) -> Vec<String> {
        let equal = self
            .0
            .iter()
            .filter(|(path, value)| other.0.get(*path) == Some(value));
        equal.map(|(path, _)| path.clone()).collect()
    }
}
