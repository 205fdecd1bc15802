//! Why a token could not be verified.

use super::Rejection;

/// A failure to verify a token, by the party at fault.
#[derive(Debug)]
pub enum AuthError {
    /// The token is at fault.
    Rejected(Box<Rejection>),
    /// The token may be good, but there is no way to tell now.
    Unavailable(IssuerUnavailable),
}

/// What the gateway could not get from an issuer. Each text completes a sentence that begins with
/// "The gateway".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IssuerUnavailable {
    #[error("cannot get the keys of the token's issuer")]
    Keys,
    #[error("cannot ask the token's issuer about it")]
    Introspection,
    #[error("cannot use its store, which has the token's grant")]
    Grant,
}

impl From<Rejection> for AuthError {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(Box::new(rejection))
    }
}

impl From<IssuerUnavailable> for AuthError {
    fn from(cause: IssuerUnavailable) -> Self {
        Self::Unavailable(cause)
    }
}
