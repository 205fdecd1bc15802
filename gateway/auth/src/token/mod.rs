//! Who is calling: access tokens, their verification, and where clients learn to get one.

mod assertion;
mod audience;
mod authenticator;
mod binding;
mod claims;
mod dpop;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod identity;
mod introspection;
mod issued;
mod jwt;
mod metadata;
mod possession;
mod rejection;
mod settings;
mod signature_cache;
mod token_cache;

pub use assertion::verify_client_assertion;
pub use audience::same_audience;
pub use authenticator::Authenticator;
pub use binding::Binding;
pub use error::{AuthError, IssuerUnavailable};
pub use identity::{Identity, TokenId};
pub use issued::{ISSUED_TOKEN_PREFIX, IssuedToken, person_claims};
pub use metadata::{Metadata, ProtectedResource, RESOURCE_METADATA_PATH, is_authorization_server};
pub use possession::{Presentation, Scheme, SingleUseProof};
pub use rejection::{Rejection, RejectionCause};
pub use settings::{CacheSize, TokenLimits, TokenRequirements};
