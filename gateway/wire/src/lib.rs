//! MCP on the wire. Nothing here does I/O, and nothing is re-serialised: readers point into the
//! bytes that came, and the few edits are splices.

pub mod answer;
pub mod case;
pub mod client_messages;
mod decimal;
pub mod http1;
pub mod json;
pub mod lines;
mod message;
mod method;
pub mod mirror;
mod scan;
pub mod skim;
pub mod sse;
pub mod translate;
mod version;
mod visible;
pub mod watched;

pub use decimal::Decimal;
pub use message::{Malformed, Message, RELATED_TASK, Subject, TaskIds};
pub use method::Method;
pub use visible::{is_invisible, visible};
