//! Keeping callers' request ids and event ids apart at a server that they share.

pub(crate) mod event_id;
mod open_calls;
mod request_id;

pub(crate) use open_calls::OpenCalls;
pub(crate) use request_id::{
    Answers, MAX_ID_SPAN, RequestIds, Routing, find_upstream_id, upstream_id,
};
