//! Letting other calls add their jobs before the store thread is woken.

use std::task::Poll;

/// Lets the other tasks that are ready run first. Unlike tokio's `yield_now`, this shares the turn
/// that hyper has asked for anyway, and asks for no poll of the sockets first.
pub(crate) fn yield_to_ready_tasks() -> impl Future<Output = ()> {
    let mut has_yielded = false;
    std::future::poll_fn(move |cx| {
        if has_yielded {
            return Poll::Ready(());
        }
        has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
