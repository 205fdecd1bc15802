//! The only requests that the gateway makes for itself: reading a server's definitions, and
//! declining a request for a client feature that is withheld. None of them calls a tool.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;
use mcp_pep_policy::pins::Section;
use mcp_pep_wire::json::{Depth, Document, Value};
use mcp_pep_wire::mirror::{self, KNOWN_VERSIONS, is_stateless};
use mcp_pep_wire::skim::summarise;
use mcp_pep_wire::sse::Splitter;
use serde_json::json;

use super::outbound::BOTH_TYPES;
use super::{Cleared, Outbound, SESSION_HEADER};
use crate::body::{JSON, is_event_stream};
use crate::config::{Feature, ServerConfig};
use crate::credential::{Credentials, Principal};
use crate::keys::Owner;
use crate::refusal::Refusal;
use crate::upstream::Upstream;

const TIMEOUT: Duration = Duration::from_secs(60);
/// An older server may say nothing at all to a method that it does not know.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 64 << 20;
const MAX_PAGES: usize = 1000;
pub(crate) const GATEWAY: Owner = Owner([0; 32]);

/// All that it takes to reach one server.
pub(crate) struct UpstreamClient<'a> {
    pub(crate) config: &'a ServerConfig,
    pub(crate) upstream: &'a Upstream,
    pub(crate) credentials: &'a Credentials,
}

/// A conversation with a server: its version, and its session if it has one.
pub(crate) struct ClientSession<'a> {
    pub(crate) upstream_client: &'a UpstreamClient<'a>,
    pub(crate) principal: Principal<'a>,
    pub(crate) headers: HeaderMap,
    stateless: bool,
    bytes_read: usize,
}

impl<'a> ClientSession<'a> {
    pub(crate) fn new(
        upstream_client: &'a UpstreamClient<'a>,
        principal: Principal<'a>,
        headers: HeaderMap,
    ) -> Self {
        Self {
            upstream_client,
            principal,
            headers,
            stateless: false,
            bytes_read: 0,
        }
    }

    /// Sends one message, and returns the status and the first JSON-RPC answer.
    async fn send(
        &mut self,
        owner: Owner,
        method: http::Method,
        body: String,
    ) -> Result<(StatusCode, Bytes), String> {
        let said = |refusal| match refusal {
            Refusal::UpstreamAuthFailed => "the gateway's credential was refused".to_owned(),
            Refusal::UpstreamUnavailable { .. } => {
                "it gave no usable answer, as logged above".to_owned()
            }
            other => other.message().into_owned(),
        };
        let credential = self
            .upstream_client
            .credentials
            .obtain(self.principal, Timestamp::now())
            .await
            .map_err(said)?;
        let mut headers = self.headers.clone();
        headers.extend(
            [(ACCEPT, BOTH_TYPES.clone()), (CONTENT_TYPE, JSON.clone())]
                .into_iter()
                .chain(credential.0),
        );
        let call = Outbound {
            method,
            headers,
            body: body.into(),
            deadline: None,
            owner,
            stateless: self.stateless,
        };
        let (head, mut answer) = self
            .upstream_client
            .upstream
            .send(Cleared(call.into()), &mut false)
            .await
            .map_err(said)?
            .into_parts();
        if let Some(session) = head.headers.get(&SESSION_HEADER) {
            self.headers.insert(&SESSION_HEADER, session.clone());
        }
        let (mut whole, mut splitter) = (Vec::new(), Splitter::default());
        while let Some(mut chunk) = poll_fn(|cx| answer.poll_chunk(cx)).await.transpose()? {
            self.bytes_read += chunk.len();
            if self.bytes_read > MAX_BYTES {
                return Err("its lists are larger than 64 MiB".into());
            }
            if !is_event_stream(&head.headers) {
                whole.extend_from_slice(&chunk);
            } else if let Some(event) = std::iter::from_fn(|| splitter.next(&mut chunk))
                .find(|event| summarise(&event.data()).response_kind.is_some())
            {
                return Ok((head.status, event.data().into_owned().into()));
            }
        }
        Ok((head.status, whole.into()))
    }

    pub(crate) async fn decline(mut self, owner: Owner, id: &str) {
        let error = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"The client does not support this method."}}}}"#
        );
        tokio::time::timeout(PROBE_TIMEOUT, self.send(owner, http::Method::POST, error))
            .await
            .ok();
    }

    /// `None` if the server does not have the method.
    async fn ask(
        &mut self,
        method: &'static str,
        mut params: serde_json::Value,
    ) -> Result<Option<Document<'static>>, String> {
        if let (true, Some(members)) = (self.stateless, params.as_object_mut()) {
            let version = self
                .headers
                .get(&mirror::PROTOCOL_VERSION)
                .and_then(|version| version.to_str().ok());
            let meta = json!({ "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": self.capabilities() });
            members.insert("_meta".into(), meta);
            self.headers
                .insert(&mirror::METHOD, HeaderValue::from_static(method));
        }
        let request =
            json!({ "jsonrpc": "2.0", "id": self.bytes_read, "method": method, "params": params });
        let (status, body) = self
            .send(GATEWAY, http::Method::POST, request.to_string())
            .await?;
        let answer = Document::parse_answer(
            &body,
            Depth::indexed(4),
        )
        .map_err(|_| match status {
            http::StatusCode::NOT_FOUND => {
                format!(
                    "it answered {method} with {status}; does the URL lack its path, such as /mcp?"
                )
            }
            _ => format!("it answered {method} with {status}, and not with strict JSON"),
        })?;
        match (
            answer.root().get("result"),
            answer.root().at(&["error", "code"]).map(Value::raw),
        ) {
            (Some(_), None) => Ok(Some(answer.into_owned())),
            (_, Some("-32601")) => Ok(None),
            (_, code) => Err(format!(
                "it answered {method} with {status} and the error {}",
                crate::audit::truncated(code.unwrap_or("none"))
            )),
        }
    }

    /// Some servers offer a tool only to clients that can serve it, so all that may pass is claimed.
    fn capabilities(&self) -> serde_json::Value {
        let (mut all, mut as_tasks) = (serde_json::Map::new(), serde_json::Map::new());
        let offered = |feature: &Feature| !self.upstream_client.config.withheld.contains(feature);
        for feature in Feature::ALL.into_iter().filter(offered) {
            let (modes, request) = match feature {
                Feature::Roots => (json!({}), None),
                Feature::Sampling => (json!({ "tools": {} }), Some("createMessage")),
                Feature::Elicitation => (json!({ "form": {}, "url": {} }), Some("create")),
            };
            all.insert(feature.name().into(), modes);
            as_tasks.extend(request.map(|request| (feature.name().into(), json!({ request: {} }))));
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

    async fn greet(&mut self, version: &'static str) -> Result<Document<'static>, String> {
        self.stateless = is_stateless(version);
        if self.stateless {
            self.headers
                .insert(&mirror::PROTOCOL_VERSION, HeaderValue::from_static(version));
            return self
                .ask("server/discover", json!({}))
                .await?
                .ok_or("it has no server/discover".into());
        }
        let client = json!({ "name": "mcp-pep", "version": env!("CARGO_PKG_VERSION") });
        let params = json!({ "protocolVersion": version, "capabilities": self.capabilities(), "clientInfo": client });
        let greeting = self
            .ask("initialize", params)
            .await?
            .ok_or("it has no initialize")?;
        let agreed = greeting
            .root()
            .at(&["result", "protocolVersion"])
            .and_then(Value::text);
        self.headers.extend(
            agreed
                .and_then(|version| HeaderValue::from_str(&version).ok())
                .map(|version| (mirror::PROTOCOL_VERSION.clone(), version)),
        );
        self.send(
            GATEWAY,
            http::Method::POST,
            r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into(),
        )
        .await?;
        Ok(greeting)
    }

    async fn list(&mut self, section: Section, catalog: &mut Catalog) -> Result<(), String> {
        let method = match section {
            Section::Tools => "tools/list",
            Section::Prompts => "prompts/list",
            Section::Templates => "resources/templates/list",
        };
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let Some(page) = self.ask(method, params).await? else {
                return Ok(());
            };
            let entries = page
                .root()
                .at(&["result", section.key()])
                .into_iter()
                .flat_map(Value::elements);
            catalog.entries.extend(entries.filter_map(|entry| {
                Some((
                    section,
                    entry.get(section.name_key())?.text()?.into_owned(),
                    entry.raw().to_owned(),
                ))
            }));
            match page
                .root()
                .at(&["result", "nextCursor"])
                .and_then(Value::text)
            {
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok(()),
            }
        }
        Err(format!("{method} has more than {MAX_PAGES} pages"))
    }
}

/// What a server says of itself, in each protocol era that it speaks.
#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) instructions: Vec<String>,
    /// Each entry's section, name and JSON.
    pub(crate) entries: Vec<(Section, String, String)>,
}

impl Catalog {
    pub(crate) async fn take(
        upstream_client: &UpstreamClient<'_>,
        principal: Principal<'_>,
    ) -> Result<Self, String> {
        let catalog =
            tokio::time::timeout(TIMEOUT, Self::of_both_eras(upstream_client, principal)).await;
        upstream_client.upstream.stop_processes(&GATEWAY);
        catalog.unwrap_or_else(|_| Err("it did not answer in time".into()))
    }

    async fn of_both_eras(
        upstream_client: &UpstreamClient<'_>,
        principal: Principal<'_>,
    ) -> Result<Self, String> {
        let allowed = upstream_client
            .config
            .protocol_versions
            .as_deref()
            .unwrap_or(&KNOWN_VERSIONS);
        let newest = |stateless| {
            allowed
                .iter()
                .copied()
                .filter(|version| is_stateless(version) == stateless)
                .max()
        };
        let (mut catalog, mut greeted, mut first_cause) = (Self::default(), false, None);
        for version in [false, true].into_iter().filter_map(newest) {
            let mut session = ClientSession::new(upstream_client, principal, HeaderMap::new());
            let greeting = tokio::time::timeout(
                if greeted { PROBE_TIMEOUT } else { TIMEOUT },
                session.greet(version),
            )
            .await;
            let greeting =
                match greeting.unwrap_or_else(|_| Err("it did not answer in time".into())) {
                    Ok(greeting) => greeting,
                    Err(cause) => {
                        first_cause.get_or_insert(cause);
                        continue;
                    }
                };
            greeted = true;
            catalog.instructions.extend(
                greeting
                    .root()
                    .at(&["result", "instructions"])
                    .and_then(Value::text)
                    .map(String::from),
            );
            for section in Section::ALL {
                let capability = if section == Section::Templates {
                    "resources"
                } else {
                    section.key()
                };
                let listed = session.list(section, &mut catalog).await;
                // A server may serve a list that it does not announce, and may fail one that it does not have.
                if greeting
                    .root()
                    .at(&["result", "capabilities", capability])
                    .is_some()
                {
                    listed?;
                }
            }
            if session.headers.contains_key(&SESSION_HEADER) {
                session
                    .send(GATEWAY, http::Method::DELETE, String::new())
                    .await
                    .ok();
            }
        }
        first_cause.filter(|_| !greeted).map_or(Ok(catalog), Err)
    }
}
