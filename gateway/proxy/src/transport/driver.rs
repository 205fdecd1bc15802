//! An HTTP/1 connection has no task of its own. The call that uses it drives it, and dropping the
//! call closes it, which is how the server learns of a hang-up.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::Connection;
use hyper_util::rt::TokioIo;
use mcp_pep_common::net::Socket;
use parking_lot::Mutex;
use tokio::task::unconstrained;

use super::dial::Stream;

type HyperConnection = Connection<TokioIo<Socket<Stream>>, Full<Bytes>>;

/// hyper wakes this whenever the call takes or hands over anything. The wake is passed on only to
/// a call that is waiting.
struct ConnectionWaker(Mutex<WakeState>);

enum WakeState {
    Idle,
    Awaited(Waker),
    Woken,
}

impl Wake for ConnectionWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let before = std::mem::replace(&mut *self.0.lock(), WakeState::Woken);
        if let WakeState::Awaited(call) = before {
            call.wake();
        }
    }
}

pub(super) struct Driver {
    /// This is `None` once the connection has ended.
    connection: Option<HyperConnection>,
    wake_state: Arc<ConnectionWaker>,
    waker: Waker,
}

impl Driver {
    pub(super) fn new(connection: HyperConnection) -> Self {
        let wake_state = Arc::new(ConnectionWaker(Mutex::new(WakeState::Woken)));
        Self {
            connection: Some(connection),
            waker: wake_state.clone().into(),
            wake_state,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.connection.is_none()
    }

    /// Lets the connection read and write, if anything has happened since it last did.
    pub(super) fn poll_if_woken(&mut self) {
        let state = std::mem::replace(&mut *self.wake_state.0.lock(), WakeState::Idle);
        if matches!(state, WakeState::Woken) {
            let mut own = Context::from_waker(&self.waker);
            self.connection
                .take_if(|connection| Pin::new(connection).poll(&mut own).is_ready());
        }
    }

    /// Polls something that only this connection can make ready.
    pub(super) fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        awaited: impl Future<Output = T>,
    ) -> Poll<T> {
        self.poll_if_woken();
        let polled = pin!(unconstrained(awaited)).poll(&mut Context::from_waker(Waker::noop()));
        if polled.is_pending() {
            match &mut *self.wake_state.0.lock() {
                WakeState::Woken => cx.waker().wake_by_ref(),
                state => *state = WakeState::Awaited(cx.waker().clone()),
            }
        }
        polled
    }
}
