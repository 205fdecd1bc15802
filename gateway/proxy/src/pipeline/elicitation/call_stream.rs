//! An event stream that begins while its call is still held. Before 2026-07-28, that is the only
//! way to send a request to the client. The call's own response follows on the same stream.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Body as _;
use mcp_pep_auth::caller::Owner;
use mcp_pep_common::net::{Body, ChunkStream, is_event_stream};
use mcp_pep_state::approval::ClientModes;
use mcp_pep_wire::mirror;
use mcp_pep_wire::sse::Event;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use crate::message::RequestInfo;
use crate::pipeline::{RequestBody, serve_call};
use crate::refusal::Refusal;
use crate::response::event_stream;
use crate::runtime::RequestContext;

/// What the steps of a call tell the code that makes its response.
pub(in crate::pipeline) struct CallStream {
    /// A call sends one question, and at most one notification about it.
    events: UnboundedSender<Bytes>,
    request: OnceLock<RequestInfo>,
    handshake: OnceLock<(Owner, ClientModes)>,
}

impl CallStream {
    /// Sends a message ahead of the answer to `request`.
    pub(in crate::pipeline) fn send(&self, request: &RequestInfo, message: &str) {
        self.request.get_or_init(|| request.clone());
        self.events.send(event(message)).ok();
    }

    /// The modes are stored once the response names their session.
    pub(in crate::pipeline) fn note_handshake(&self, owner: Owner, modes: ClientModes) {
        self.handshake.set((owner, modes)).ok();
    }
}

fn event(message: &str) -> Bytes {
    Event::message(message.as_bytes()).into_bytes()
}

/// Serves a request that may have to ask its user. Unless it does, its response is left as it is.
pub(in crate::pipeline) async fn serve_with_stream<B: RequestBody>(
    context: RequestContext,
    mut request: http::Request<B>,
) -> Response<Body> {
    let (sender, mut events) = unbounded_channel();
    let stream = Arc::new(CallStream {
        events: sender,
        request: OnceLock::new(),
        handshake: OnceLock::new(),
    });
    request.extensions_mut().insert(stream.clone());
    let mut call = Box::pin(serve_call(context.clone(), request));
    let first = tokio::select! {
        biased;
        first = events.recv() => first,
        response = &mut call => return remember_modes(&context, &stream, response).await,
    };
    let period = context.limits().keep_alive;
    let mut keep_alive = interval_at(Instant::now() + period, period);
    keep_alive.set_missed_tick_behavior(MissedTickBehavior::Delay);
    event_stream(HeldCall {
        first,
        events,
        keep_alive,
        request: stream.request.get().cloned().unwrap_or_default(),
        stage: Stage::Held(call),
    })
}

async fn remember_modes(
    context: &RequestContext,
    stream: &CallStream,
    response: Response<Body>,
) -> Response<Body> {
    if let Some((owner, modes)) = stream.handshake.get()
        && response.status() == StatusCode::OK
    {
        let session = response.headers().get(&mirror::SESSION_ID);
        let session = session
            .and_then(|id| id.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        // If the store fails, this session's user is given a link.
        modes
            .remember(context.store(), context.keys(), owner, &session)
            .await
            .ok();
    }
    response
}

struct HeldCall {
    first: Option<Bytes>,
    events: UnboundedReceiver<Bytes>,
    keep_alive: Interval,
    request: RequestInfo,
    stage: Stage,
}

enum Stage {
    /// The stream owns the call, so a client that hangs up ends it.
    Held(Pin<Box<dyn Future<Output = Response<Body>> + Send>>),
    /// The response is an event stream too.
    Events(Body),
    /// The response is JSON, and becomes the data of one event.
    Json {
        body: Body,
        has_begun: bool,
    },
    Done,
}

impl HeldCall {
    fn stage_for(&self, response: Response<Body>) -> Stage {
        if response.status() != StatusCode::OK {
            // The stream has its status already, and such a body need not answer the call's id.
            let refusal = Refusal::UpstreamFailed {
                sent: true,
                cause: format!("it answered with HTTP {}", response.status().as_u16()),
            };
            Stage::Events(Body::whole(event(&refusal.to_message(&self.request))))
        } else if is_event_stream(response.headers()) {
            Stage::Events(response.into_body())
        } else {
            Stage::Json {
                body: response.into_body(),
                has_begun: false,
            }
        }
    }
}

impl ChunkStream for HeldCall {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        let chunk = |bytes| Poll::Ready(Some(Ok(bytes)));
        if let Some(first) = self.first.take() {
            return chunk(first);
        }
        if let Stage::Held(call) = &mut self.stage
            && let Poll::Ready(response) = call.as_mut().poll(cx)
        {
            self.stage = self.stage_for(response);
        }
        // Only the call sends these, and it has just been polled.
        if let Ok(event) = self.events.try_recv() {
            return chunk(event);
        }
        match &mut self.stage {
            Stage::Held(_) => {
                ready!(self.keep_alive.poll_tick(cx));
                chunk(Bytes::from_static(b":\n\n"))
            }
            Stage::Events(body) => poll_data(body, cx),
            Stage::Json { has_begun, .. } if !*has_begun => {
                *has_begun = true;
                chunk(Bytes::from_static(b"event: message\ndata: "))
            }
            Stage::Json { body, .. } => match ready!(poll_data(body, cx)) {
                Some(data) => Poll::Ready(Some(data.map(|data| on_one_line(&data)))),
                None => {
                    self.stage = Stage::Done;
                    chunk(Bytes::from_static(b"\n\n"))
                }
            },
            Stage::Done => Poll::Ready(None),
        }
    }
}

fn poll_data(body: &mut Body, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
    let frame = Pin::new(body).poll_frame(cx);
    frame.map_ok(|frame| frame.into_data().unwrap_or_default())
}

/// JSON allows a tab exactly where it allows a line end, so the text stays as valid as it was.
fn on_one_line(json: &[u8]) -> Bytes {
    let replace = |byte: &u8| match byte {
        b'\n' | b'\r' => b'\t',
        other => *other,
    };
    json.iter().map(replace).collect()
}
