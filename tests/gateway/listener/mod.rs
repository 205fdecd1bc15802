//! The gateway's listener: TLS, CORS and shutdown.

mod cors;
mod shutdown;
mod tls;
