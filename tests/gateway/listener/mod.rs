//! The gateway's listener: TLS, CORS, discovery, queries and shutdown.

mod cors;
mod discovery;
mod query;
mod shutdown;
mod tls;
