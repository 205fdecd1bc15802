//! Who is calling: access tokens, their verification, and where clients learn to get one.

mod audience;
mod authenticator;
mod binding;
mod claims;
mod dpop;
mod error;
mod identity;
mod introspection;
mod jwt;
mod metadata;
mod possession;
mod rejection;
mod settings;
mod token_cache;

pub use authenticator::Authenticator;
pub use binding::Binding;
pub use error::{AuthError, IssuerUnavailable};
pub use identity::{Identity, TokenId};
pub use metadata::{Metadata, ProtectedResource, RESOURCE_METADATA_PATH, is_authorization_server};
pub use possession::{Presentation, Scheme, SingleUseProof};
pub use rejection::{Rejection, RejectionCause};
pub use settings::{TokenLimits, TokenRequirements};
