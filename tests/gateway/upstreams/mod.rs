//! How the gateway reaches a server: over HTTP, or as a process of its own.

mod cookies;
mod http;
mod http1;
mod http2;
mod not_mcp;
mod proxy;
mod stdio;
