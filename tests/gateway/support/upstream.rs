//! A mock HTTP server, which plays an upstream or an issuer.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::Response;
use base64::Engine;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

/// One request as a mock received it.
#[derive(Clone, Debug)]
pub struct ReceivedRequest {
    pub method: String,
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl ReceivedRequest {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Returns the claims of the request's bearer token, unverified.
    pub fn claims(&self) -> Value {
        let authorization = self.header("authorization").unwrap();
        let payload = authorization.split('.').nth(1).unwrap();
        let json = base64::prelude::BASE64_URL_SAFE_NO_PAD
            .decode(payload)
            .unwrap();
        serde_json::from_slice(&json).unwrap()
    }

    /// Builds a JSON-RPC response to this request.
    pub fn result(&self, result: Value) -> Response {
        reply(
            200,
            "application/json",
            json!({ "jsonrpc": "2.0", "id": self.json()["id"], "result": result }).to_string(),
        )
    }
}

pub fn reply(status: u16, content_type: &str, body: impl Into<Body>) -> Response {
    Response::builder()
        .status(status)
        .header("content-type", content_type)
        .body(body.into())
        .unwrap()
}

type Handler = Arc<
    dyn Fn(ReceivedRequest) -> futures_util::future::BoxFuture<'static, Response> + Send + Sync,
>;

/// An HTTP server that records what it gets, and answers as the test says.
pub struct MockServer {
    /// The mock's origin, `http://127.0.0.1:PORT`.
    pub origin: String,
    received: Arc<Mutex<Vec<ReceivedRequest>>>,
    handler: Arc<Mutex<Handler>>,
}

impl MockServer {
    /// Starts a mock. By default it answers a request with a tool's result, and all else with 202.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let default_handler: Handler =
            Arc::new(|received| Box::pin(std::future::ready(default_response(&received))));
        let mock = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            received: Arc::default(),
            handler: Arc::new(default_handler.into()),
        };
        let log = mock.received.clone();
        let handler = mock.handler.clone();
        let app = Router::new().fallback(move |request: Request| async move {
            let (head, body) = request.into_parts();
            let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
            let body = String::from_utf8(bytes.into()).unwrap();
            let received = ReceivedRequest {
                method: head.method.to_string(),
                path: head.uri.to_string(),
                headers: head.headers,
                body,
            };
            log.lock().push(received.clone());
            let handler = handler.lock().clone();
            handler(received).await
        });
        tokio::spawn(axum::serve(listener, app).into_future());
        mock
    }

    pub fn respond_with(
        &self,
        handler: impl Fn(&ReceivedRequest) -> Response + Send + Sync + 'static,
    ) {
        self.respond_with_async(move |received| std::future::ready(handler(&received)));
    }

    pub fn respond_with_async<F: Future<Output = Response> + Send + 'static>(
        &self,
        handler: impl Fn(ReceivedRequest) -> F + Send + Sync + 'static,
    ) {
        *self.handler.lock() = Arc::new(move |received| Box::pin(handler(received)));
    }

    /// The next request is answered with an event stream, made of what the test sends here.
    /// `closed()` tells that the gateway hung up; dropping the sender ends the stream.
    pub fn stream_next(&self) -> mpsc::UnboundedSender<String> {
        let (sender, receiver) = mpsc::unbounded_channel::<String>();
        let once = Mutex::new(Some(receiver));
        let previous_handler = self.handler.lock().clone();
        *self.handler.lock() = Arc::new(move |received| {
            let Some(mut receiver) = once.lock().take() else {
                return previous_handler(received);
            };
            let chunks = futures_util::stream::poll_fn(move |cx| {
                receiver
                    .poll_recv(cx)
                    .map(|chunk| chunk.map(Ok::<_, Infallible>))
            });
            let response = reply(200, "text/event-stream", Body::from_stream(chunks));
            Box::pin(std::future::ready(response))
        });
        sender
    }

    pub fn received_requests(&self) -> Vec<ReceivedRequest> {
        self.received.lock().clone()
    }

    pub fn last(&self) -> ReceivedRequest {
        self.received
            .lock()
            .last()
            .cloned()
            .expect("the mock saw no request")
    }
}

pub fn default_response(received: &ReceivedRequest) -> Response {
    let message = received.json();
    let is_request = message.get("id").is_some() && message.get("method").is_some();
    if is_request {
        received.result(json!({ "content": [{ "type": "text", "text": "done" }] }))
    } else {
        reply(202, "text/plain", "")
    }
}

pub fn json_reply(status: u16, body: Value) -> Response {
    reply(status, "application/json", body.to_string())
}
