//! Which authorization server an operator's application belongs to.

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::oauth::UserCredential;

use crate::error::StoreError;
use crate::store::{Action, Mode, NEVER};
use crate::sync::SharedState;

/// The name ends in the version of the entries' format.
const SPACE: &str = "application-issuers-1";

/// Remembers the first issuer that a server names for these settings, and returns that one.
///
/// A server that could later name another would be sent the application's secret.
pub async fn pin_issuer(
    state: &SharedState,
    credential: &UserCredential,
    issuer: &str,
) -> Result<String, StoreError> {
    let key = state
        .keys
        .fingerprint(&Owner::GATEWAY, &[SPACE, &credential.destination()]);
    let put = Action::Put {
        value: issuer.to_owned(),
        expires: NEVER,
    };
    let steps = vec![Action::Expect(None).at(SPACE, &key), put.at(SPACE, &key)];
    state.store.apply(steps, Mode::Commit).await?.ok();
    state
        .store
        .get(SPACE, &key)
        .await?
        .ok_or(StoreError::Unavailable)
}
