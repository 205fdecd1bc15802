//! The running gateway: its configuration, reloads, listeners and telemetry. It puts the other
//! crates together.

mod command_variables;
mod config;
mod gateway;
mod inspect;
mod listener;
mod observations;
mod reload;
mod running;
mod status;
mod store_access;
mod telemetry;

pub use command_variables::{operator_token, upstream_token};
pub use config::{
    BrokenTeam, ClientView, Config, ExposedDevelopmentKey, GATEWAY_KEYS, Location, PathKind,
    PinsFile, RelocationError, SERVER_KEYS, ServedPath, ServerConfig, Storage, Teams,
    admin_address, is_segment,
};
pub use gateway::SnapshotError;
pub use inspect::{InspectError, ServerFailure, inspect};
pub use mcp_pep_state::sightings::Sighting;
pub use observations::{Observations, observations};
pub use running::{Running, StartError};
pub use status::{PartState, PartStatus, local_status};
pub use store_access::StoreAccessError;
pub use telemetry::{ServingLog, init_log, init_serving_log};
