//! Keeping callers' session, request and event ids apart at a server that they share.

mod answers;
pub(crate) mod event_id;
mod named_tasks;
mod open_calls;
mod request_id;
mod session_id;

pub(crate) use answers::{Answers, Expected, Routing};
pub(crate) use named_tasks::NamedTasks;
pub(crate) use open_calls::OpenCalls;
pub(crate) use request_id::{MAX_ID_SPAN, RequestIds, find_upstream_id, upstream_id};
pub(crate) use session_id::Session;
