//! The HTTP types that the proxy, the console and the listeners share.

mod body;
mod peer;
mod socket;

pub use body::{Body, ChunkStream, JSON, is_event_stream, json_response, response, text_response};
pub use peer::{ClientCertificate, OpenRequest, Peer};
pub use socket::Socket;
