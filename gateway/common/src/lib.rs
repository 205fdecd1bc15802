//! Small pieces that several of the gateway's crates share. None of them knows about MCP.

pub mod encoding;
pub mod file_stamp;
pub mod health;
pub mod id;
pub mod metrics;
pub mod net;
pub mod output_queue;
pub mod text;
