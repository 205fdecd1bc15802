//! The proxy's settings. The configuration fills them in, and nothing changes them afterwards.

mod aggregate;
mod authorizer;
mod credential;
mod feature;
mod limits;
mod protected;
mod server;
mod team_directory;
mod upstream;

pub use aggregate::{AggregateSettings, MemberSettings, NameOwner, Naming, PREFIX_SEPARATOR};
pub use authorizer::Authorizer;
pub use credential::{CredentialConfig, Grant, OAuthGrant};
pub use feature::Feature;
pub use limits::{LIMIT_KEYS, Limits};
pub use protected::{ProtectedFiles, ProtectedInodes, ResolvedPaths};
pub use server::{BackendSettings, CommonSettings, EndpointSettings, is_query_name};
pub use team_directory::{TeamDirectory, read_plain, real};
pub use upstream::{HttpUpstream, StdioUpstream, UpstreamConfig};
