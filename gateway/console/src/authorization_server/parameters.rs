//! The parameters of an OAuth request (RFC 6749, section 3.1).

use std::collections::BTreeMap;

use mcp_pep_common::text::truncated;

use super::OAuthError;

pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// A parameter with no value counts as absent, and none may come twice.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, OAuthError> {
        let mut all = BTreeMap::new();
        for (name, value) in url::form_urlencoded::parse(bytes) {
            if !value.is_empty() && all.insert(name.to_string(), value.into_owned()).is_some() {
                let name = truncated(&name);
                return Err(OAuthError::invalid_request(format!("`{name}` came twice.")));
            }
        }
        Ok(Self(all))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn require(&self, name: &str) -> Result<&str, OAuthError> {
        let missing = || OAuthError::invalid_request(format!("`{name}` is missing."));
        self.get(name).ok_or_else(missing)
    }
}
