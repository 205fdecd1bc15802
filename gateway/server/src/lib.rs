//! The running gateway: its configuration, reloads, listeners and telemetry. It puts the other
//! crates together.

mod config;
mod gateway;
mod inspect;
mod listener;
mod observations;
mod reload;
mod running;
mod status;
mod telemetry;

pub use config::{
    BrokenTeam, Config, GATEWAY_KEYS, Location, PinsFile, SERVER_KEYS, ServerConfig, Storage,
    Teams, admin_address, is_segment,
};
pub use inspect::{inspect, upstream_token};
pub use mcp_pep_state::sightings::Sighting;
pub use observations::{Observations, observations};
pub use running::{Running, StartError};
pub use status::{PartState, PartStatus, local_status};
pub use telemetry::{ServingLog, init_log, init_serving_log};
