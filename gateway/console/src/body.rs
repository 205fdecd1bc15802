//! Reading a request's body, within limits of size and time.

use std::error::Error;
use std::time::Duration;

use http::StatusCode;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Bytes};

use crate::error::ConsoleError;

const MAX_BODY_BYTES: usize = 16 << 10;

/// A request's body that has not been read. The API reads none before its sender is authenticated.
pub(crate) struct RequestBody(UnsyncBoxBody<Bytes, Box<dyn Error + Send + Sync>>);

impl RequestBody {
    pub(crate) fn new<B>(body: B) -> Self
    where
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<Box<dyn Error + Send + Sync>>,
    {
        Self(Limited::new(body, MAX_BODY_BYTES).boxed_unsync())
    }

    /// Fails if the body is too long, comes too slowly or breaks off.
    pub(crate) async fn read(self, timeout: Duration) -> Result<Bytes, ConsoleError> {
        match tokio::time::timeout(timeout, self.0.collect()).await {
            Ok(Ok(collected)) => Ok(collected.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(ConsoleError::bad_request(
                "A request's body is at most 16 KiB.",
            )),
            Ok(Err(_)) => Err(ConsoleError::bad_request(
                "The request's body broke off, so nothing was changed. Send it again.",
            )),
            Err(_) => Err(ConsoleError::new(
                StatusCode::REQUEST_TIMEOUT,
                "The request's body did not arrive within `limits.body_timeout`, so nothing was changed. Send it again.",
            )),
        }
    }
}
