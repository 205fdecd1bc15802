//! The gateway. `request::pass` is the path of a request, and the place to start reading.

mod approval;
pub mod audit;
mod body;
mod config;
mod console;
mod credential;
mod deadline;
mod drift;
mod encoding;
mod gateway;
mod identity;
mod inspect;
mod keys;
mod limits;
mod listener;
mod open_files;
mod output_queue;
mod pin_verifier;
mod refusal;
mod relay;
mod reload;
mod request;
mod running;
mod snapshot;
mod socket;
mod store;
mod store_sync;
mod telemetry;
mod tls;
mod turn;
mod upstream;
mod watch;
mod web;

pub use config::{
    BrokenTeam, Config, GATEWAY_KEYS, PinsFile, SERVER_KEYS, ServerConfig, Storage, Teams,
};
pub use inspect::inspect;
pub use keys::{ALGORITHMS, Keys, KeysError, Rotated, Signer};
pub use running::{Running, StartError};
pub use telemetry::{ServingLog, init_log, init_serving_log};
pub use upstream::{CONFINE_COMMAND, REAPER_COMMAND, exec_confined, reap};
