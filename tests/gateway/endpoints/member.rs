//! A scripted HTTP member, which speaks one kind of revision and rejects the other.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::*;

type Override = Box<dyn Fn(&ReceivedRequest) -> Option<Response> + Send>;

/// It has the tools `work` and `pay`. The test itself answers a call of `wait`, on a stream.
pub struct Member {
    pub mock: MockServer,
    script: Arc<Mutex<Script>>,
    is_hung: watch::Sender<bool>,
}

struct Script {
    name: &'static str,
    revision: Revision,
    tools: Value,
    sessions: Vec<String>,
    sessions_opened: usize,
    unknown_session_status: u16,
    is_down: bool,
    overrides: Vec<(&'static str, Override)>,
    streams: Vec<MemberStream>,
    calls_run: usize,
}

/// The member's end of an event stream.
pub struct MemberStream {
    pub request: ReceivedRequest,
    sender: mpsc::UnboundedSender<String>,
}

impl MemberStream {
    pub fn send(&self, message: Value) {
        self.sender.send(sse(message)).unwrap();
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub fn answer(&self, text: &str) {
        self.send(json!({ "id": self.request.json()["id"], "result": text_result(text) }));
    }

    pub async fn until_closed(&self) {
        eventually("the gateway to hang up", async || {
            self.sender.is_closed().then_some(())
        })
        .await;
    }
}

impl Member {
    pub async fn start(name: &'static str, revision: Revision) -> Self {
        let script = Arc::new(Mutex::new(Script {
            name,
            revision,
            tools: json!([tool("work"), tool("pay")]),
            sessions: Vec::new(),
            sessions_opened: 0,
            unknown_session_status: 404,
            is_down: false,
            overrides: Vec::new(),
            streams: Vec::new(),
            calls_run: 0,
        }));
        let (is_hung, hung) = watch::channel(false);
        let mock = MockServer::start().await;
        let served = script.clone();
        mock.respond_with_async(move |received| {
            let script = served.clone();
            let mut hung = hung.clone();
            async move {
                hung.wait_for(|is_hung| !is_hung).await.ok();
                script.lock().respond(&received)
            }
        });
        Self {
            mock,
            script,
            is_hung,
        }
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.mock.origin)
    }

    /// Answers `method` as `respond` says, unless that returns `None`. The latest override wins.
    pub fn on(
        &self,
        method: &'static str,
        respond: impl Fn(&ReceivedRequest) -> Option<Response> + Send + 'static,
    ) {
        self.script
            .lock()
            .overrides
            .insert(0, (method, Box::new(respond)));
    }

    pub fn answer_with(&self, method: &'static str, result: Value) {
        self.on(method, move |received| {
            Some(received.result(result.clone()))
        });
    }

    /// Makes a stateless member ask for one input before it answers a call.
    pub fn ask_before_answering(&self) {
        self.on("tools/call", |received| {
            let is_first_round = received.json()["params"].get("inputResponses").is_none();
            is_first_round.then(|| received.result(input_required()))
        });
    }

    pub fn clear_overrides(&self) {
        self.script.lock().overrides.clear();
    }

    pub fn set_tools(&self, tools: Value) {
        self.script.lock().tools = tools;
    }

    /// Replaces the server by one of another revision, at the same address.
    pub fn set_revision(&self, revision: Revision) {
        self.script.lock().revision = revision;
    }

    pub fn set_hung(&self, is_hung: bool) {
        self.is_hung.send_replace(is_hung);
    }

    /// A member that is down answers 503, as its load balancer would.
    pub fn set_down(&self, is_down: bool) {
        let mut script = self.script.lock();
        script.is_down = is_down;
        script.streams.clear();
    }

    pub fn forget_sessions(&self, status: u16) {
        let mut script = self.script.lock();
        script.sessions.clear();
        script.streams.clear();
        script.unknown_session_status = status;
    }

    /// Counts the calls that got past the checks of revision and session.
    pub fn calls_run(&self) -> usize {
        self.script.lock().calls_run
    }

    /// Returns the requests of one kind, as `kind_of` names it.
    pub fn received(&self, kind: &str) -> Vec<ReceivedRequest> {
        let mut requests = self.mock.received_requests();
        requests.retain(|request| kind_of(request) == kind);
        requests
    }

    pub fn last(&self, kind: &str) -> ReceivedRequest {
        self.received(kind)
            .pop()
            .unwrap_or_else(|| panic!("no {kind}"))
    }

    pub async fn wait_for(&self, kind: &str) -> ReceivedRequest {
        eventually(kind, async || self.received(kind).pop()).await
    }

    /// Returns the headers and bodies of all requests, as one text.
    pub fn received_text(&self) -> String {
        format!("{:?}", self.mock.received_requests())
    }

    /// Waits for an open stream of this kind, and takes it over.
    pub async fn stream(&self, kind: &str) -> MemberStream {
        eventually(kind, async || {
            let streams = &mut self.script.lock().streams;
            let is_wanted = |stream: &MemberStream| {
                kind_of(&stream.request) == kind && !stream.sender.is_closed()
            };
            let position = streams.iter().rposition(is_wanted)?;
            Some(streams.remove(position))
        })
        .await
    }

    /// The same for the stream on which this member sends its notifications.
    pub async fn notifications(&self) -> MemberStream {
        let revision = self.script.lock().revision;
        self.stream(if revision == Sessions { "GET" } else { LISTEN })
            .await
    }
}

impl Script {
    fn respond(&mut self, received: &ReceivedRequest) -> Response {
        if self.is_down {
            return reply(503, "text/plain", "no healthy upstream");
        }
        let kind = kind_of(received);
        let is_opening = kind == "initialize" || kind == "server/discover";
        if !is_opening && let Some(rejection) = self.reject(received) {
            return rejection;
        }
        self.calls_run += usize::from(kind == "tools/call");
        let mut overrides = self.overrides.iter().filter(|(method, _)| *method == kind);
        if let Some(response) = overrides.find_map(|(_, respond)| respond(received)) {
            return response;
        }
        match (kind.as_str(), self.revision) {
            ("initialize", Sessions) => self.open_session(received),
            ("server/discover", Stateless) => {
                received.result(self.greeting(json!({ "supportedVersions": [MODERN] })))
            }
            _ if is_opening => error_response(received, 400, -32600),
            _ => self.serve(&kind, received),
        }
    }

    fn reject(&self, received: &ReceivedRequest) -> Option<Response> {
        let has_stateless_meta = received.json()["params"]["_meta"]
            .get(CAPABILITIES)
            .is_some();
        let has_stateless_header = received.header("mcp-protocol-version") == Some(MODERN);
        let is_stateless = self.revision == Stateless;
        if has_stateless_meta != is_stateless || has_stateless_header != is_stateless {
            return Some(error_response(received, 400, -32600));
        }
        let session = received.header("mcp-session-id").unwrap_or_default();
        if !is_stateless && !self.sessions.iter().any(|known| known == session) {
            return Some(reply(
                self.unknown_session_status,
                "text/plain",
                "no such session",
            ));
        }
        None
    }

    fn greeting(&self, more: Value) -> Value {
        let capabilities = json!({ "tools": {}, "prompts": {}, "resources": { "subscribe": true }, "logging": {} });
        let instructions = format!("Instructions of {}.", self.name);
        merged(
            json!({ "capabilities": capabilities, "instructions": instructions }),
            &more,
        )
    }

    fn open_session(&mut self, received: &ReceivedRequest) -> Response {
        self.sessions_opened += 1;
        let id = format!("session-of-{}-{}", self.name, self.sessions_opened);
        self.sessions.push(id.clone());
        let response = received.result(self.greeting(json!({ "protocolVersion": LEGACY })));
        with_header(response, "mcp-session-id", &id)
    }

    fn serve(&mut self, kind: &str, received: &ReceivedRequest) -> Response {
        let request = received.json();
        let name = self.name;
        let mut result = match kind {
            "GET" | LISTEN => return self.open_stream(received),
            "DELETE" => return reply(200, "text/plain", ""),
            "tools/call" if request["params"]["name"] == "wait" => {
                return self.open_stream(received);
            }
            _ if kind == "reply" || request.get("id").is_none() => {
                return reply(202, "text/plain", "");
            }
            "tools/call" => text_result(name),
            "tools/list" => json!({ "tools": self.tools }),
            "prompts/list" => json!({ "prompts": [{ "name": "greet" }] }),
            "prompts/get" => json!({ "description": name, "messages": [] }),
            "completion/complete" => json!({ "completion": { "values": [name] } }),
            "resources/list" => {
                json!({ "resources": [{ "name": "page", "uri": format!("ui://{name}/page") }] })
            }
            "resources/templates/list" => {
                json!({ "resourceTemplates": [{ "name": "pages", "uriTemplate": format!("ui://{name}/{{page}}") }] })
            }
            "resources/read" => {
                json!({ "contents": [{ "uri": request["params"]["uri"], "text": name }] })
            }
            _ => json!({}),
        };
        if self.revision == Stateless {
            result["resultType"] = json!("complete");
        }
        received.result(result)
    }

    fn open_stream(&mut self, received: &ReceivedRequest) -> Response {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let stream = MemberStream {
            request: received.clone(),
            sender,
        };
        let request = received.json();
        if request["method"] == LISTEN {
            let accepted = &request["params"]["notifications"];
            stream.notify(
                ACKNOWLEDGED,
                json!({ "notifications": accepted, "_meta": { SUBSCRIPTION_ID: request["id"] } }),
            );
        }
        self.streams.push(stream);
        let chunks = futures_util::stream::poll_fn(move |context| {
            receiver
                .poll_recv(context)
                .map(|chunk| chunk.map(Ok::<_, Infallible>))
        });
        reply(200, "text/event-stream", Body::from_stream(chunks))
    }
}

/// Returns the JSON-RPC method, `reply` for a reply, and otherwise `GET` or `DELETE`.
fn kind_of(received: &ReceivedRequest) -> String {
    if received.method != "POST" {
        return received.method.clone();
    }
    received.json()["method"]
        .as_str()
        .unwrap_or("reply")
        .to_owned()
}

pub fn tool(name: &str) -> Value {
    tool_definition(name, json!({}))
}

pub fn text_result(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub fn error_response(received: &ReceivedRequest, status: u16, code: i64) -> Response {
    let error = json!({ "code": code, "message": "No." });
    json_reply(
        status,
        json!({ "jsonrpc": "2.0", "id": received.json()["id"], "error": error }),
    )
}

pub fn input_required() -> Value {
    let request = json!({ "method": "elicitation/create", "params": { "message": "Go on?" } });
    json!({ "resultType": "input_required", "inputRequests": { "consent": request }, "requestState": "kept" })
}
