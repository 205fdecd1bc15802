//! A query in the caller's URL reaches the server, or stops the call.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn with_query(agent: &Agent, query: &str) -> Agent {
    Agent {
        url: format!("{}?{query}", agent.url),
        ..agent.clone()
    }
}

/// `target` is the path and query of the server's `url`.
async fn serve_passing(target: &str) -> (TestEnv, GatewayProcess, Agent) {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let server = &mut env.config["servers"]["s"];
    server["url"] = json!(format!("{}{target}", env.upstream.origin));
    server["pass_query"] = json!(["read_only", "tag", "ids[]"]);
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    (env, gateway, agent)
}

#[tokio::test]
async fn a_parameter_is_refused_by_name_over_http_and_stdio() {
    let (http_env, http_gateway) = serve(ALLOW_ALL).await;
    let (stdio_env, stdio_gateway) = serve_scripted(json!({})).await;
    for (env, gateway) in [(&http_env, &http_gateway), (&stdio_env, &stdio_gateway)] {
        let agent = with_query(&env.agent(gateway, json!({})), "read_only=true");
        for request in [
            agent.modern("tools/call", json!({ "name": "t" })),
            agent.initialize(LEGACY),
            agent.bare(Method::GET),
            agent.bare(Method::DELETE),
        ] {
            let response = request.fetch().await;
            assert_eq!((response.status, &*response.reason()), (400, "malformed"));
            assert_says(&response.body, &["`read_only`", "`pass_query`"]);
        }
        let tokenless = http().post(&agent.url).fetch().await;
        assert_eq!(tokenless.status, 401);
    }
    assert_eq!(http_env.upstream.received_requests().len(), 0);
    assert_eq!(started_servers(&stdio_env), []);
}

#[tokio::test]
async fn listed_parameters_reach_the_server_in_their_order() {
    let (env, _gateway, agent) = serve_passing("/mcp").await;
    for (query, upstream) in [
        ("read_only=true", "/mcp?read_only=true"),
        ("read_only", "/mcp?read_only"),
        ("tag=b&read_only=&tag=a", "/mcp?tag=b&read_only=&tag=a"),
        ("read%5fonly=1", "/mcp?read_only=1"),
        ("ids[]=1&ids%5B%5D=2", "/mcp?ids%5B%5D=1&ids%5B%5D=2"),
        ("tag=a,b%26c=d+%FF", "/mcp?tag=a,b%26c=d+%FF"),
        ("tag=a;admin=1", "/mcp?tag=a%3Badmin=1"),
        ("&tag=a&&", "/mcp?tag=a"),
        ("", "/mcp"),
    ] {
        assert_eq!(with_query(&agent, query).call_reason("t").await, "ok");
        assert_eq!(env.upstream.last().path, upstream);
    }
    for method in [Method::GET, Method::DELETE] {
        with_query(&agent, "tag=a").bare(method).fetch().await;
        assert_eq!(env.upstream.last().path, "/mcp?tag=a");
    }
}

#[tokio::test]
async fn the_urls_own_query_stays_and_cannot_be_overridden() {
    let (env, _gateway, agent) = serve_passing("/mcp?tenant=a").await;
    assert_eq!(with_query(&agent, "tag=1").call_reason("t").await, "ok");
    assert_eq!(env.upstream.last().path, "/mcp?tenant=a&tag=1");
    for query in [
        "tenant=b",
        "tag=1&tenant=b",
        "%74enant=b",
        "TAG=1",
        "tag%00=1",
        "tag;tenant=b",
        "=b",
    ] {
        let reason = with_query(&agent, query).call_reason("t").await;
        assert_eq!(reason, "malformed", "{query}");
    }
    assert_eq!(env.upstream.received_requests().len(), 1);
}

#[tokio::test]
async fn a_token_in_the_query_is_neither_accepted_nor_passed_on_nor_recorded() {
    let (env, _gateway, agent) = serve_passing("/mcp").await;
    let token = &agent.token;
    let signature = token.rsplit('.').next().unwrap();
    for query in [
        "access_token=other".to_owned(),
        format!("tag={token}"),
        format!("tag=Bearer+{}", token.replace('.', "%2E")),
        token.clone(),
    ] {
        let response = with_query(&agent, &query).call("t", json!({})).await;
        assert_eq!(response.status, 400);
        assert_says(&response.body, &["Take the token out of the URL"]);
    }
    let url = format!("{}?access_token={token}", agent.url);
    assert_eq!(http().post(url).fetch().await.status, 401);
    assert_eq!(env.upstream.received_requests().len(), 0);
    let trail = json!(search_trail(&env, &[]).await).to_string();
    assert!(trail.contains("Take the token") && !trail.contains(signature));
}

#[tokio::test]
async fn a_name_that_must_not_pass_is_an_error_in_the_configuration() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let url = format!("{}/mcp?tenant=a", env.upstream.origin);
    for (server, name, cause) in [
        (json!({ "url": url }), "Access_Token", "token never goes"),
        (json!({ "url": url }), "Tenant", "could override"),
        (json!({ "url": url }), "a=b", "a parameter's name"),
        (json!({ "url": url }), "*", "a parameter's name"),
        (json!({ "command": ["true"] }), "tag", "has a `command`"),
    ] {
        let settings = json!({ "policy": "policy.yaml", "pass_query": [name] });
        env.config["servers"]["s"] = merged(server, &settings);
        env.save();
        let output = env.run(&["check"]).await;
        assert_ne!(output.code, Some(0));
        assert_says(&format!("{output:?}").replace('\\', ""), &[cause]);
    }
}
