//! Reading a request's body, within limits of size and time.

use std::error::Error;
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Bytes};

const MAX_BODY_BYTES: usize = 16 << 10;

/// A request's body that has not been read. Nothing is read until the sender is authenticated.
pub(crate) struct RequestBody(UnsyncBoxBody<Bytes, Box<dyn Error + Send + Sync>>);

impl RequestBody {
    pub(crate) fn new<B>(body: B) -> Self
    where
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<Box<dyn Error + Send + Sync>>,
    {
        Self(Limited::new(body, MAX_BODY_BYTES).boxed_unsync())
    }

    /// Returns `None` if the body is too long, comes too slowly or breaks off.
    pub(crate) async fn read(self, timeout: Duration) -> Option<Bytes> {
        match tokio::time::timeout(timeout, self.0.collect()).await {
            Ok(Ok(collected)) => Some(collected.to_bytes()),
            Ok(Err(_)) | Err(_) => None,
        }
    }
}
