use axum::{Router, serve::ListenerExt};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Serves `router` in the background. Dropping the guard cancels `stop`, which closes the
/// listener and its kept-alive connections; aborting the task would leave those open.
pub(crate) fn spawn(listener: TcpListener, router: Router, stop: CancellationToken) -> DropGuard {
    // Nagle's algorithm would hold back each small SSE event. Without the option it is only slower.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let serving =
        axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned());
    tokio::spawn(serving.into_future());
    stop.drop_guard()
}
