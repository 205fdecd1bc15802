//! Commands for whoever edits policy.

pub(crate) mod add;
mod authorizers;
mod caller;
pub(crate) mod check;
pub(crate) mod client;
mod client_formats;
mod created_files;
mod endpoint;
mod endpoint_findings;
pub(crate) mod explain;
mod explanation;
mod findings;
mod hints;
mod history;
pub(crate) mod init;
mod junit;
pub(crate) mod learn;
mod new_server;
pub(crate) mod pin;
mod proposal;
mod scaffold;
pub(crate) mod schema;
mod served_path;
mod servers;
mod suite;
pub(crate) mod test;
pub(crate) mod token;

use caller::{CallerOptions, parse_assignment};
use endpoint::{Endpoint, endpoint, endpoints};
use history::assume_history;
use servers::{ensure_teams_loaded, server, servers};
