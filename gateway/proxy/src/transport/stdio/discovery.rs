//! Answering `server/discover` in the place of an older server that exits on it or ignores it.
//!
//! A client that starts such a server itself falls back to `initialize`. Over HTTP it does so only
//! after an error, so the gateway gives the one that a server with no such method would.

use std::time::Duration;

use mcp_pep_wire::json::{ObjectWriter, Value};
use tokio::time::Instant;

use crate::error::ProcessFault;

/// A new process gets this long to answer. Some clients give up after 10 s.
const TIMEOUT: Duration = Duration::from_secs(8);
/// A process that has had its time to start gets this long.
const RUNNING_TIMEOUT: Duration = Duration::from_secs(1);

/// How long to wait for a process of this age. Part of the call's time is left for the error.
pub(super) fn timeout(age: Duration, deadline: Option<Instant>) -> Duration {
    let timeout = TIMEOUT.saturating_sub(age).max(RUNNING_TIMEOUT);
    match deadline {
        Some(deadline) => timeout.min(deadline.saturating_duration_since(Instant::now()) * 3 / 4),
        None => timeout,
    }
}

/// Whether the process exited on this `server/discover`, or may have on the last one.
pub(super) fn is_exit(fault: ProcessFault) -> bool {
    matches!(
        fault,
        ProcessFault::ExitedAtStart | ProcessFault::Exited | ProcessFault::BackingOff(_)
    )
}

pub(super) fn method_not_found(id: Value<'_>) -> String {
    let mut error = ObjectWriter::default();
    error.number("code", -32601).text(
        "message",
        "The server's process exited or stayed silent on server/discover, as older servers do; send initialize.",
    );
    let mut response = ObjectWriter::default();
    response
        .text("jsonrpc", "2.0")
        .json("id", id.raw())
        .object("error", error);
    response.finish()
}
