//! The messages with a fixed text that the gateway sends in a client's place. An `id` is one JSON
//! value, so it can add no member.

use crate::json::Value;

pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// Answers a server's `ping`.
pub fn pong(id: Value<'_>) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{}}}}"#, id.raw())
}

/// Answers a server's `roots/list` with an empty list.
pub fn no_roots(id: Value<'_>) -> String {
    let id = id.raw();
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"roots":[]}}}}"#)
}

/// Tells a server that the client lacks the method of its request.
pub fn decline(id: Value<'_>) -> String {
    let id = id.raw();
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"The client does not support this method."}}}}"#
    )
}
