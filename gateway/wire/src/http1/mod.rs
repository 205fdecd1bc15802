//! The client's side of HTTP/1.1 (RFC 9112): writing a request's head, and finding where a response
//! ends. `httparse` reads the syntax.
//!
//! hyper's client would do this too, but it keeps three blocks of 8 KiB for each connection.

mod body;
mod head;
mod request;

pub use body::BodyReader;
pub use head::HeadReader;
pub use request::RequestHead;

/// The most bytes in a response's head, and in all of its chunk extensions and trailers.
pub const MAX_HEAD_BYTES: usize = 64 << 10;

/// Why a response cannot be read. Its connection must not be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the response is not HTTP/1.1 ({0})")]
    Syntax(httparse::Error),
    #[error("the response's headers are longer than {MAX_HEAD_BYTES} bytes")]
    TooLong,
    #[error("the response switches to another protocol")]
    Upgrade,
    #[error("the response's Content-Length is not one number")]
    ContentLength,
    #[error("an HTTP/1.0 response has Transfer-Encoding")]
    TransferEncoding,
    #[error("the response's chunked encoding is malformed")]
    Chunk,
    #[error("the response's chunk extensions and trailers are longer than {MAX_HEAD_BYTES} bytes")]
    ChunkMetadata,
    #[error("the connection closed before the response was complete")]
    Incomplete,
}
