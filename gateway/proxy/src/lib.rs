//! The path of an MCP request through the gateway, and of its response. Start at [`serve`].
//! [`serve_aggregate`] routes an endpoint's requests to its members, each through [`serve`].

mod aggregate;
mod authzen;
mod backend;
mod cause;
mod clearance;
mod cookies;
mod deadline;
mod endpoint;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod ids;
mod in_flight;
mod message;
mod not_mcp;
mod pipeline;
mod recorder;
mod refusal;
mod response;
mod runtime;
mod services;
mod sessions;
pub mod settings;
mod telemetry;
mod transport;

pub use aggregate::serve_aggregate;
pub use backend::{Backend, Catalog, CatalogEntry};
pub use endpoint::Endpoint;
pub use error::SetupError;
pub use pipeline::{RequestBody, serve};
pub use runtime::{Proxy, RequestContext};
pub use services::{Phase, Services};
pub use telemetry::ProxyMetrics;
pub use transport::{
    CONFINE_COMMAND, REAPER_COMMAND, Transcript, check_command, exec_confined, reap,
    running_processes,
};
