//! Letting other calls add their jobs before the store thread is woken.

use std::task::Poll;

/// Unlike tokio's `yield_now`, this shares the turn that hyper has asked for anyway, and asks for no
/// poll of the sockets first.
pub fn yield_to_ready_tasks() -> impl Future<Output = ()> {
    let mut has_waited = false;
    std::future::poll_fn(move |cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
