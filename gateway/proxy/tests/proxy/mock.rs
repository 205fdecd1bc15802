//! A mock upstream on the loopback interface.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mcp_pep_audit::record::Record;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc;
use url::Url;

use crate::support::{TIMEOUT, TestEnv, read_trail};

/// How the mock responds to every request.
#[derive(Clone)]
pub(crate) enum Script {
    /// It sends this result under the request's id.
    Result(Value),
    /// It sends this content type and this body.
    Raw(&'static str, String),
    /// It never responds.
    Hang,
}

impl Script {
    pub(crate) fn success() -> Self {
        Self::Result(json!({ "content": [{ "type": "text", "text": "done" }] }))
    }
}

/// A request as the mock saw it.
pub(crate) struct Received {
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
    /// What the trail's files held when the request's head arrived.
    pub(crate) trail: Vec<Record>,
}

pub(crate) struct MockUpstream {
    pub(crate) url: Url,
    /// The socket, until the mock listens on it. It keeps the port from anyone else.
    socket: Option<TcpSocket>,
    handler: Arc<Handler>,
    received: mpsc::UnboundedReceiver<Received>,
}

struct Handler {
    script: Script,
    trail_folder: PathBuf,
    received: mpsc::UnboundedSender<Received>,
}

impl MockUpstream {
    pub(crate) fn start(env: &TestEnv, script: Script) -> Self {
        let mut mock = Self::unreachable(env, script);
        mock.listen();
        mock
    }

    /// Makes a mock that refuses connections until [`Self::listen`] is called.
    pub(crate) fn unreachable(env: &TestEnv, script: Script) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let (sender, receiver) = mpsc::unbounded_channel();
        let handler = Handler {
            script,
            trail_folder: env.trail_folder(),
            received: sender,
        };
        Self {
            url: format!("http://{address}/mcp").parse().unwrap(),
            socket: Some(socket),
            handler: Arc::new(handler),
            received: receiver,
        }
    }

    pub(crate) fn listen(&mut self) {
        let listener = self.socket.take().unwrap().listen(16).unwrap();
        tokio::spawn(accept(listener, self.handler.clone()));
    }

    /// Returns the oldest request that no test has looked at, and waits for one if need be.
    pub(crate) async fn next_request(&mut self) -> Received {
        let next = tokio::time::timeout(TIMEOUT, self.received.recv()).await;
        next.expect("no request reached the upstream").unwrap()
    }

    pub(crate) fn unread_requests(&self) -> usize {
        self.received.len()
    }
}

async fn accept(listener: TcpListener, handler: Arc<Handler>) {
    while let Ok((stream, _)) = listener.accept().await {
        let handler = handler.clone();
        let service = service_fn(move |request| handler.clone().respond(request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

impl Handler {
    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<String>, Infallible> {
        let trail = read_trail(&self.trail_folder);
        let (head, body) = request.into_parts();
        let bytes = body.collect().await.unwrap().to_bytes();
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let received = Received {
            headers: head.headers,
            body: String::from_utf8(bytes.to_vec()).unwrap(),
            trail,
        };
        self.received.send(received).ok();

        let (content_type, body) = match &self.script {
            Script::Result(result) => {
                let response = json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
                ("application/json", response.to_string())
            }
            Script::Raw(content_type, body) => (*content_type, body.clone()),
            Script::Hang => std::future::pending().await,
        };
        let response = Response::builder().header(CONTENT_TYPE, content_type);
        Ok(response.body(body).unwrap())
    }
}
