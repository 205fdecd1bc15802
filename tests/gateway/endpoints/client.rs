//! A client of either kind of revision.

use reqwest::{Method, RequestBuilder};

use super::*;

#[derive(Clone)]
pub struct Client {
    pub agent: Agent,
    /// A stateless client has none.
    session: Option<Session>,
}

impl Client {
    pub async fn connect(agent: Agent, revision: Revision) -> Self {
        if revision == Stateless {
            return Self {
                agent,
                session: None,
            };
        }
        let params = json!({ "protocolVersion": LEGACY, "capabilities": { "elicitation": {} }, "clientInfo": { "name": "tester", "version": "1" } });
        let response = agent.legacy("initialize", params).fetch().await;
        let session = Session::from(&agent, &response);
        let initialized = session.send(json!({ "method": "notifications/initialized" }));
        assert_eq!(initialized.fetch().await.status, 202);
        Self {
            agent,
            session: Some(session),
        }
    }

    pub fn session(&self) -> &Session {
        self.session.as_ref().unwrap()
    }

    /// The same session, with another token or at another gateway.
    pub fn with_agent(&self, agent: Agent) -> Self {
        let mut client = self.clone();
        if let Some(session) = &mut client.session {
            session.agent = agent.clone();
        }
        client.agent = agent;
        client
    }

    pub fn at(&self, gateway: &GatewayProcess) -> Self {
        let url = format!("{}/all/mcp", gateway.origin);
        self.with_agent(Agent {
            url,
            ..self.agent.clone()
        })
    }

    /// Every request has the id 1.
    pub fn request(&self, method: &str, params: Value) -> RequestBuilder {
        match &self.session {
            Some(session) => session.request(method, params),
            None => self.agent.modern(method, params),
        }
    }

    #[track_caller]
    pub fn result(&self, method: &str, params: Value) -> impl Future<Output = Value> {
        let caller = std::panic::Location::caller();
        let request = self.request(method, params);
        async move {
            let response = request.fetch().await;
            assert_eq!(response.reason(), "ok", "at {caller}: {response:?}");
            response.json()["result"].take()
        }
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> TestResponse {
        self.request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
        .fetch()
        .await
    }

    /// Returns the name of the member that answered a call, or else the reason of the refusal.
    pub async fn outcome(&self, tool: &str) -> String {
        let response = self.call(tool, json!({})).await;
        match response.reason().as_str() {
            "ok" => string_of(&response.json()["result"]["content"][0]["text"]),
            reason => reason.to_owned(),
        }
    }

    pub async fn tools(&self) -> Vec<String> {
        let list = self.result("tools/list", json!({})).await;
        strings_at(&list["tools"], "name")
            .into_iter()
            .map(String::from)
            .collect()
    }

    /// Calls a tool that answers on a stream.
    pub async fn start_call(&self, tool: &str) -> Messages {
        let params = json!({ "name": tool, "_meta": { "progressToken": "mine" } });
        Messages::of(self.request("tools/call", params)).await
    }

    /// Opens the stream on which this client hears of changed lists.
    pub async fn listen(&self) -> Messages {
        let Some(session) = &self.session else {
            let filter = json!({ "notifications": { "toolsListChanged": true } });
            return Messages::of(self.request(LISTEN, filter)).await;
        };
        Messages::of(
            session
                .bare(Method::GET)
                .header("accept", "text/event-stream"),
        )
        .await
    }

    /// Sends a notification or a reply in the session.
    pub async fn send(&self, message: Value) {
        let response = self.session().send(message).fetch().await;
        assert_eq!(response.status, 202, "{response:?}");
    }

    pub async fn cancel(&self, reason: &str) {
        self.send(json!({ "method": CANCELLED, "params": { "requestId": 1, "reason": reason } }))
            .await;
    }
}

/// The messages of an event stream, one at a time.
pub struct Messages {
    response: reqwest::Response,
    unread: String,
}

impl Messages {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        if response.headers()["content-type"] != "text/event-stream" {
            panic!("not a stream: {}", response.text().await.unwrap());
        }
        Self {
            response,
            unread: String::new(),
        }
    }

    /// Returns `None` at the stream's end.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.unread.find('\n') {
                let line: String = self.unread.drain(..=end).collect();
                if let Some(message) = sse_messages(&line).pop() {
                    return Some(message);
                }
            }
            let chunk = self.response.chunk().await.unwrap()?;
            self.unread.push_str(str::from_utf8(&chunk).unwrap());
        }
    }

    /// Skips to the next message with this method.
    pub async fn until(&mut self, method: &str) -> Value {
        loop {
            let message = self
                .next()
                .await
                .unwrap_or_else(|| panic!("the stream ended before {method}"));
            if message["method"] == method {
                return message;
            }
        }
    }

    /// Returns the text of the next message, which must be a tool's result.
    pub async fn result_text(&mut self) -> String {
        let message = self.next().await.unwrap();
        let text = message["result"]["content"][0]["text"].as_str();
        text.unwrap_or_else(|| panic!("{message}")).to_owned()
    }
}
