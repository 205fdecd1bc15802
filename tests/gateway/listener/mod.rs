//! The gateway's listener: TLS, CORS and shutdown.

mod cors;
pub mod raw_connection;
mod shutdown;
mod tls;
