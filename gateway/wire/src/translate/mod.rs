//! Translation between the revisions that have sessions, of 2025 and before, and the stateless one.
//!
//! Every value that both have, such as a tool's `arguments` or its `content`, keeps its bytes.

mod answer;
mod notification;
mod profile;
mod request;
mod round;

pub use answer::{
    answer_for_session_client, answer_for_stateless_client, is_schema_of_object, translate_tool,
};
pub use notification::{is_log_level, is_logged, set_subscription_id};
pub use profile::ClientProfile;
pub use request::{
    for_session_server, for_stateless_server, reply_in_clients_place, requested_log_level,
};
pub use round::{InputRound, NextRound};

pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// The prefix of the protocol's own keys in `_meta`.
pub const META_PREFIX: &str = "io.modelcontextprotocol/";
