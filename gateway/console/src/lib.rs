//! The console: what approvers and operators can see and do, as pages and as a JSON API.
//! MCP clients sign in through it too, and people connect their own accounts to servers.

mod api;
mod authorization_server;
mod body;
mod browser;
mod clients;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod instance;
mod low_priority;
mod operator;
mod provider;
mod rate_limit;
mod router;
mod secret;
mod settings;
mod trail_reads;
mod upstream_authorization;

pub use authorization_server::{OAuthEndpoint, respond_to_client};
pub use instance::Console;
pub use router::respond;
pub use settings::{
    AuthorizationServerConfig, BrokenTeamFile, ConsoleConfig, ConsoleContext, ConsoleServices,
    EndpointSummary, PATH, ServerSummary, SignInConfig, SignInEndpoint,
};
pub use trail_reads::TrailReads;
