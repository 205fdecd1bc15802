//! The gateway as an MCP client of a backend. Its errors are causes for the log.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, COOKIE, SET_COOKIE};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use mcp_pep_auth::caller::Owner;
use mcp_pep_common::net::{JSON, is_event_stream};
use mcp_pep_common::text::truncated;
use mcp_pep_wire::json::{Depth, Document, Value, repair_encoding};
use mcp_pep_wire::mirror;
use mcp_pep_wire::skim::summarise;
use mcp_pep_wire::sse::Splitter;
use serde_json::json;

use super::{Backend, BackendCaller, Principal};
use crate::clearance::{OwnMessage, OwnMethod};
use crate::cookies::{self, Cookies};
use crate::error::BackendError;
use crate::not_mcp::is_html;
use crate::refusal::Refusal;
use crate::settings::Feature;
use crate::transport::{EventReader, Framing, Read, ResponseBody};

pub(crate) static ACCEPTED_TYPES: HeaderValue =
    HeaderValue::from_static("application/json, text/event-stream");
const SINGLE_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// A session reads at most this much in all.
const MAX_BYTES: usize = 64 << 20;
const METHOD_NOT_FOUND: &str = "-32601";
/// Only a server of a revision without sessions has this code.
const UNSUPPORTED_VERSION: &str = "-32022";

pub(crate) struct ClientSession<'a> {
    backend: &'a Backend,
    principal: Principal<'a>,
    /// Whose process a stdio server uses.
    owner: Owner,
    /// The protocol version, and the session's id and cookies if it has them.
    headers: HeaderMap,
    cookies: Cookies,
    stateless: bool,
    next_id: u64,
    bytes_read: usize,
    /// The last failure of a stdio server's process, or the server's refusal of the credential.
    pub(super) backend_error: Option<BackendError>,
    /// Whether the session claims the features that a client can have.
    pub(super) claims_features: bool,
    /// Whether the server has answered with an error that an older client might not get.
    pub(super) was_rejected: bool,
}

impl<'a> ClientSession<'a> {
    pub(super) fn new(backend: &'a Backend, principal: Principal<'a>) -> Self {
        Self {
            backend,
            principal,
            owner: Owner::GATEWAY,
            headers: HeaderMap::new(),
            cookies: Cookies::default(),
            stateless: false,
            // Some servers take an id of 0 for none.
            next_id: 1,
            bytes_read: 0,
            backend_error: None,
            claims_features: true,
            was_rejected: false,
        }
    }

    /// Joins the caller's open session that `headers` name.
    fn of_caller(backend: &'a Backend, caller: &'a BackendCaller, headers: HeaderMap) -> Self {
        Self {
            owner: *caller.owner(),
            headers,
            ..Self::new(backend, Principal::Caller(caller))
        }
    }

    /// Answers a server's request in the caller's place, in the session that `headers` name.
    pub(crate) async fn decline(
        backend: &'a Backend,
        caller: &'a BackendCaller,
        headers: HeaderMap,
        id: &str,
    ) {
        let Ok(id) = Document::parse(id.as_bytes(), Depth::whole(Depth::MAX)) else {
            return;
        };
        let mut session = Self::of_caller(backend, caller, headers);
        tokio::time::timeout(
            SINGLE_MESSAGE_TIMEOUT,
            session.send(OwnMessage::Decline { id: id.root() }),
        )
        .await
        .ok();
    }

    /// Whether the server also rejects a ping in the session that `headers` name. Some servers answer
    /// 400 to a session that they do not know, and some 404 to a call that has run.
    pub(crate) async fn has_ended(
        backend: &'a Backend,
        caller: &'a BackendCaller,
        headers: HeaderMap,
    ) -> bool {
        let mut session = Self::of_caller(backend, caller, headers);
        // No request of the caller's has this id, since the gateway replaces theirs.
        let ping = OwnMessage::Request {
            id: 1,
            method: OwnMethod::Ping,
            params: json!({}),
        };
        let answer = tokio::time::timeout(SINGLE_MESSAGE_TIMEOUT, session.send(ping)).await;
        matches!(answer, Ok(Ok((head, _))) if Self::may_mean_ended(head.status))
    }

    pub(crate) fn may_mean_ended(status: StatusCode) -> bool {
        matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)
    }

    /// Makes the handshake of a protocol revision, and returns the server's answer.
    pub(super) async fn open(
        &mut self,
        version: &'static str,
    ) -> Result<Document<'static>, String> {
        self.stateless = mirror::is_stateless(version);
        if self.stateless {
            self.headers
                .insert(&mirror::PROTOCOL_VERSION, HeaderValue::from_static(version));
            let answer = self.request(OwnMethod::Discover, json!({})).await?;
            let answer = answer.ok_or("it has no server/discover")?;
            if let Some(offered) = answer.root().at(&["result", "supportedVersions"])
                && !offered
                    .elements()
                    .any(|other| other.text().as_deref() == Some(version))
            {
                return Err(format!("its server/discover does not offer {version}"));
            }
            return Ok(answer);
        }
        let params = json!({
            "protocolVersion": version,
            "capabilities": self.capabilities(),
            "clientInfo": { "name": "mcp-pep", "version": env!("CARGO_PKG_VERSION") },
        });
        let answer = self
            .request(OwnMethod::Initialize, params)
            .await?
            .ok_or("it has no initialize")?;
        if let Some(agreed) = answer
            .root()
            .at(&["result", "protocolVersion"])
            .and_then(Value::text)
            && let Ok(agreed) = HeaderValue::from_str(&agreed)
        {
            self.headers.insert(&mirror::PROTOCOL_VERSION, agreed);
        }
        self.send(OwnMessage::Initialized).await?;
        Ok(answer)
    }

    pub(super) async fn close(mut self) {
        if self.headers.contains_key(&mirror::SESSION_ID) {
            let closing = self.send(OwnMessage::EndSession);
            tokio::time::timeout(CLOSE_TIMEOUT, closing).await.ok();
        }
    }

    /// Returns `None` if the server does not have the method.
    pub(super) async fn request(
        &mut self,
        method: OwnMethod,
        mut params: serde_json::Value,
    ) -> Result<Option<Document<'static>>, String> {
        let name = method.name();
        if self.stateless
            && let Some(members) = params.as_object_mut()
        {
            let version = self
                .headers
                .get(&mirror::PROTOCOL_VERSION)
                .and_then(|version| version.to_str().ok());
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities(),
            });
            members.insert("_meta".into(), meta);
            self.headers
                .insert(&mirror::METHOD, HeaderValue::from_static(name));
        }
        let id = self.next_id;
        self.next_id += 1;
        let (head, body) = self
            .send(OwnMessage::Request { id, method, params })
            .await?;
        let status = head.status;
        self.was_rejected = status == StatusCode::BAD_REQUEST;

        let body = repair_encoding(&body).map_or(body, Bytes::from);
        let Ok(answer) = Document::parse_response(&body, Depth::indexed(4)) else {
            return Err(match status {
                StatusCode::NOT_FOUND => format!(
                    "it answered {name} with {status}; does the URL lack its path, such as /mcp?"
                ),
                _ if is_html(&head.headers) => format!(
                    "it answered {name} with {status} and an HTML page; is a firewall or a sign-in page in the way?"
                ),
                _ => format!("it answered {name} with {status}, and not with strict JSON"),
            });
        };
        match answer.root().at(&["error", "code"]).map(Value::raw) {
            None if answer.root().get("result").is_some() => Ok(Some(answer.into_owned())),
            Some(METHOD_NOT_FOUND) => Ok(None),
            code => {
                self.was_rejected = code.is_some_and(|code| code != UNSUPPORTED_VERSION);
                Err(format!(
                    "it answered {name} with {status} and the error {}",
                    truncated(code.unwrap_or("none"))
                ))
            }
        }
    }

    async fn transmit(
        &mut self,
        message: OwnMessage<'_>,
    ) -> Result<Response<ResponseBody>, String> {
        let mut headers = self.headers.clone();
        headers.insert(ACCEPT, ACCEPTED_TYPES.clone());
        headers.insert(CONTENT_TYPE, JSON.clone());
        let credential = self.backend.credentials.obtain(self.principal).await;
        if let Some((name, value)) = credential.map_err(describe)? {
            cookies::set_header(&mut headers, &name, value);
        }
        let cleared = message.clear(headers, self.owner, self.stateless);
        let response = self.backend.upstream.send(cleared, &mut false).await;
        if let Err(error @ (BackendError::Process { .. } | BackendError::CredentialRefused)) =
            response
        {
            self.backend_error = Some(error);
        }
        if let Err(BackendError::Unavailable { .. }) = response
            && let Some(cause) = self.backend.upstream.last_failure()
        {
            return Err(cause);
        }
        response.map_err(describe)
    }

    /// Sends one message, and returns the head of the response and the first JSON-RPC answer.
    async fn send(&mut self, message: OwnMessage<'_>) -> Result<(Parts, Bytes), String> {
        let is_request = matches!(message, OwnMessage::Request { .. });
        let (head, body) = self.transmit(message).await?.into_parts();
        if let Some(session) = head.headers.get(&mirror::SESSION_ID) {
            self.headers.insert(&mirror::SESSION_ID, session.clone());
        }
        let set_cookies = head.headers.get_all(SET_COOKIE);
        self.cookies
            .update(set_cookies, &self.backend.settings.name);
        self.headers.remove(COOKIE);
        if let Some(cookie) = self.cookies.header() {
            self.headers.insert(COOKIE, cookie);
        }
        let answer = if !is_event_stream(&head.headers) {
            self.read_whole(body).await?
        } else if is_request {
            self.read_first_answer(body).await?
        } else {
            // No answer is due, and the stream may never end.
            Bytes::new()
        };
        Ok((head, answer))
    }

    async fn read_first_answer(&mut self, body: ResponseBody) -> Result<Bytes, String> {
        let mut reader = EventReader::new(body, Framing::Events(Splitter::default()));
        loop {
            match poll_fn(|cx| reader.poll_read(cx)).await? {
                Read::Event(event) => {
                    let data = event.data();
                    if summarise(&data).response_kind.is_some() {
                        return Ok(data.into_owned().into());
                    }
                    self.reply_to_request(&data).await;
                }
                Read::Chunk(length) => self.count(length)?,
                Read::End => return Ok(Bytes::new()),
            }
        }
    }

    /// A server may wait for the reply to a request of its own before it answers.
    async fn reply_to_request(&mut self, message: &[u8]) {
        let Ok(message) = Document::parse_response(message, Depth::indexed(1)) else {
            return;
        };
        let method = message.root().get("method").and_then(Value::text);
        let (Some(method), Some(id)) = (method, message.root().get("id")) else {
            return;
        };
        let reply = match &*method {
            "ping" => OwnMessage::Pong { id },
            "roots/list" if self.claims(Feature::Roots) => OwnMessage::NoRoots { id },
            _ => OwnMessage::Decline { id },
        };
        // The answer may come without the reply, and its own failure says more.
        self.transmit(reply).await.ok();
    }

    fn claims(&self, feature: Feature) -> bool {
        self.claims_features && !self.backend.settings.withheld.contains(&feature)
    }

    async fn read_whole(&mut self, mut body: ResponseBody) -> Result<Bytes, String> {
        let mut whole = Vec::new();
        while let Some(chunk) = poll_fn(|cx| body.poll_chunk(cx)).await.transpose()? {
            self.count(chunk.len())?;
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }

    fn count(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes_read += bytes;
        if self.bytes_read > MAX_BYTES {
            return Err("its lists are larger than 64 MiB".into());
        }
        Ok(())
    }

    /// Some servers offer a tool only to clients that can serve it, so all that may pass is claimed.
    fn capabilities(&self) -> serde_json::Value {
        if !self.claims_features {
            return json!({});
        }
        let mut all = serde_json::Map::new();
        let mut as_tasks = serde_json::Map::new();
        for feature in Feature::ALL {
            if !self.claims(feature) {
                continue;
            }
            let (modes, request) = match feature {
                Feature::Roots => (json!({}), None),
                Feature::Sampling => (json!({ "tools": {} }), Some("createMessage")),
                Feature::Elicitation => (json!({ "form": {}, "url": {} }), Some("create")),
            };
            all.insert(feature.name().into(), modes);
            if let Some(request) = request {
                as_tasks.insert(feature.name().into(), json!({ request: {} }));
            }
        }
        let apps = json!({ "mimeTypes": ["text/html;profile=mcp-app"] });
        let extensions = if self.stateless {
            json!({ "io.modelcontextprotocol/ui": apps, "io.modelcontextprotocol/tasks": {} })
        } else {
            all.insert("tasks".into(), json!({ "requests": as_tasks }));
            json!({ "io.modelcontextprotocol/ui": apps })
        };
        all.insert("extensions".into(), extensions);
        all.into()
    }
}

fn describe(error: BackendError) -> String {
    match error {
        BackendError::CredentialRefused => "the gateway's credential was refused".into(),
        BackendError::Unavailable { .. } => "it gave no usable answer".into(),
        BackendError::NotMcp(answer) => answer.to_string(),
        BackendError::NotConnected => "it needs a user's own credential; set MCP_PEP_UPSTREAM_TOKEN to one, or MCP_PEP_UPSTREAM_USER to a user who has connected".into(),
        BackendError::Process { fault, .. } => fault.to_string(),
        other => Refusal::from(other).message().into_owned(),
    }
}
