//! An endpoint with one member that takes users' own credentials, `s`, and one that does not.

use reqwest::{Method, RequestBuilder};

use super::*;

const OPEN_TOOLS: [&str; 3] = ["open__look", "open__pay", "open__work"];
const OWN_TOOLS: [&str; 3] = ["s__look", "s__pay", "s__work"];
const STAND_IN: &str = "s__connect_to_s";

async fn with_endpoint(mut setup: ConnectSetup) -> ConnectFixture {
    let open = MockServer::start().await;
    open.respond_with(|received| respond_from_catalog(&default_catalog(), received));
    let config = &mut setup.env.config;
    config["servers"]["open"] =
        json!({ "url": format!("{}/mcp", open.origin), "policy": "policy.yaml" });
    config["endpoints"] = json!({ "all": { "servers": ["open", "s"], "list_timeout": "30s" } });
    setup.start().await
}

/// A client of the endpoint that takes elicitations by URL.
struct Client {
    agent: Agent,
    /// A stateless client has none.
    session: Option<Session>,
}

impl Client {
    async fn of(fixture: &ConnectFixture, user: &str, version: &str) -> Self {
        let claims = json!({ "sub": user, "aud": format!("{PUBLIC_URL}/all/mcp") });
        let agent = Agent {
            url: format!("{}/all/mcp", fixture.deployment.gateway.origin),
            ..fixture.deployment.agent(claims)
        };
        let mut session = None;
        if version == LEGACY {
            let params = json!({ "protocolVersion": LEGACY, "capabilities": { "elicitation": { "url": {} } } });
            session = Some(Session::from(
                &agent,
                &agent.legacy("initialize", params).fetch().await,
            ));
        }
        Self { agent, session }
    }

    fn request(&self, method: &str, params: Value) -> RequestBuilder {
        match &self.session {
            Some(session) => session.request(method, params),
            None => self.agent.modern(method, params),
        }
    }

    async fn call(&self, tool: &str) -> TestResponse {
        let params = match self.session {
            Some(_) => json!({ "name": tool }),
            None => eliciting_call(tool),
        };
        self.request("tools/call", params).fetch().await
    }

    async fn tools(&self) -> Vec<String> {
        let list = self.request("tools/list", json!({})).fetch().await.json();
        let mut names = strings_at(&list["result"]["tools"], "name");
        names.sort_unstable();
        names.into_iter().map(String::from).collect()
    }

    /// Calls a tool, and returns the URL of the elicitation with which it is answered.
    async fn elicited_url(&self, tool: &str) -> String {
        let response = self.call(tool).await;
        let params = match self.session {
            Some(_) => {
                assert_eq!(response.json()["error"]["code"], -32042, "{response:?}");
                let params = response.refusal()["elicitations"][0].take();
                assert!(params["elicitationId"].is_string());
                params
            }
            None => question_of(&response).1["params"].take(),
        };
        assert_eq!(params["mode"], "url");
        string_of(&params["url"])
    }
}

#[tokio::test]
async fn the_other_members_are_served_meanwhile_and_the_member_is_picked_up_once_connected() {
    let fixture = with_endpoint(oauth_setup().await).await;
    for (user, version) in [("alice", LEGACY), ("bob", MODERN)] {
        let link = fixture.link_for(user).await;
        let client = Client::of(&fixture, user, version).await;
        assert_eq!(
            client.tools().await,
            [&OPEN_TOOLS[..], &[STAND_IN]].concat()
        );
        assert_eq!(client.call("open__work").await.reason(), "ok");
        assert_says(&client.call(STAND_IN).await.refusal_text(), &[&link]);
        assert_eq!(client.elicited_url("s__work").await, link);

        fixture.connect(user).await;
        assert_says(&client.call(STAND_IN).await.body, &["List the tools again"]);
        assert_eq!(client.tools().await, [OPEN_TOOLS, OWN_TOOLS].concat());
        assert_eq!(reached_account(&client.call("s__work").await), user);
    }
}

#[tokio::test]
async fn a_listening_client_is_told_that_the_list_changed_once_its_user_has_connected() {
    let fixture = with_endpoint(oauth_setup().await).await;
    let client = Client::of(&fixture, "alice", LEGACY).await;
    client.tools().await;
    let listening = client.session.as_ref().unwrap().bare(Method::GET);
    let mut stream = listening
        .header("accept", "text/event-stream")
        .stream()
        .await;
    fixture.connect("alice").await;
    stream.until("notifications/tools/list_changed").await;
    assert_eq!(client.tools().await, [OPEN_TOOLS, OWN_TOOLS].concat());
}

#[tokio::test]
async fn the_stand_in_gives_a_new_link_to_a_user_whose_key_the_server_refuses() {
    let fixture = with_endpoint(ConnectSetup::new(json!("user_secret")).await).await;
    fixture.paste_key("alice", "mistyped").await;
    let link = fixture.link_for("alice").await;
    for version in [LEGACY, MODERN] {
        let client = Client::of(&fixture, "alice", version).await;
        assert_eq!(
            client.tools().await,
            [&OPEN_TOOLS[..], &[STAND_IN]].concat()
        );
        assert_says(&client.call(STAND_IN).await.refusal_text(), &[&link]);
    }
}

#[tokio::test]
async fn a_member_stays_in_the_list_when_its_server_refuses_a_token_that_can_be_refreshed() {
    let fixture = with_endpoint(oauth_setup().await).await;
    for (user, version) in [("alice", LEGACY), ("bob", MODERN)] {
        fixture.connect(user).await;
        let client = Client::of(&fixture, user, version).await;
        assert_eq!(client.tools().await, [OPEN_TOOLS, OWN_TOOLS].concat());
        fixture.service.state().access_tokens.clear();
        assert_eq!(client.tools().await, [OPEN_TOOLS, OWN_TOOLS].concat());
    }
}

#[tokio::test]
async fn a_pinned_members_tools_are_listed_before_the_user_has_connected() {
    let fixture = with_endpoint(pins::pinned_setup("user_oauth").await).await;
    for (user, version) in [("alice", LEGACY), ("bob", MODERN)] {
        let client = Client::of(&fixture, user, version).await;
        assert_eq!(client.tools().await, [OPEN_TOOLS, OWN_TOOLS].concat());
        assert_eq!(
            client.elicited_url("s__work").await,
            fixture.link_for(user).await
        );
        fixture.connect(user).await;
        assert_eq!(reached_account(&client.call("s__work").await), user);
    }
}
