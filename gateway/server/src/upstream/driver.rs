//! An HTTP/1 connection has no task of its own. The call that holds it drives it, and dropping the
//! call closes it, which is how the server learns of a hang-up.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::Connection;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::task::unconstrained;

use super::dial::Stream;
use crate::socket::Socket;

type Http1Connection = Connection<TokioIo<Socket<Stream>>, Full<Bytes>>;

/// The connection's waker. hyper rings it whenever the call takes or hands over anything, and only
/// a call that is waiting needs to hear that.
struct Bell(Mutex<Ring>);

enum Ring {
    Silent,
    Awaited(Waker),
    Rung,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let before = std::mem::replace(&mut *self.0.lock(), Ring::Rung);
        if let Ring::Awaited(call) = before {
            call.wake();
        }
    }
}

pub(super) struct Driver {
    /// `None` once it has ended.
    connection: Option<Http1Connection>,
    bell: Arc<Bell>,
    waker: Waker,
}

impl Driver {
    pub(super) fn new(connection: Http1Connection) -> Self {
        let bell = Arc::new(Bell(Mutex::new(Ring::Rung)));
        Self { connection: Some(connection), waker: bell.clone().into(), bell }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.connection.is_none()
    }

    /// Lets the connection read and write, if anything has happened since it last did.
    pub(super) fn catch_up(&mut self) {
        if matches!(std::mem::replace(&mut *self.bell.0.lock(), Ring::Silent), Ring::Rung) {
            let mut own = Context::from_waker(&self.waker);
            self.connection.take_if(|connection| Pin::new(connection).poll(&mut own).is_ready());
        }
    }

    /// Polls something that only this connection can make ready.
    pub(super) fn poll<T>(&mut self, cx: &Context<'_>, awaited: impl Future<Output = T>) -> Poll<T> {
        self.catch_up();
        let polled = pin!(unconstrained(awaited)).poll(&mut Context::from_waker(Waker::noop()));
        if polled.is_pending() {
            match &mut *self.bell.0.lock() {
                Ring::Rung => cx.waker().wake_by_ref(),
                ring => *ring = Ring::Awaited(cx.waker().clone()),
            }
        }
        polled
    }
}
