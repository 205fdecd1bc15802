//! Serving HTTP in a background task.

use axum::{Router, serve::ListenerExt};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Serves `router` in the background. Dropping the guard cancels `stop`, which closes the
/// listener and its kept-alive connections; aborting the task would leave those open.
pub(crate) fn spawn(listener: TcpListener, router: Router, stop: CancellationToken) -> DropGuard {
    let listener = listener.tap_io(|stream| {
        // Nagle's algorithm would delay each small SSE event. A failure here only makes it slower.
        stream.set_nodelay(true).ok();
    });
    let serving =
        axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned());
    tokio::spawn(serving.into_future());
    stop.drop_guard()
}
