//! How the gateway reaches a server: over HTTP, or as a process of its own.

mod http;
mod stdio;
