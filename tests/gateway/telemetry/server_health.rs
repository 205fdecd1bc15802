//! A server that cannot be reached shows in the log, the metrics, `/readyz` and `check`.

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::support::*;

async fn wait_for_gauge(gateway: &GatewayProcess, name: &str, value: Option<f64>) {
    eventually(name, async || {
        let found = metric(&scrape_metrics(gateway).await, name, &[("server", "s")]);
        (found == value).then_some(())
    })
    .await;
}

async fn wait_until_up(gateway: &GatewayProcess) {
    wait_for_gauge(gateway, "mcp_pep_server_up", Some(1.0)).await;
}

/// Returns the log's line about it.
async fn wait_until_down(gateway: &GatewayProcess) -> String {
    wait_for_gauge(gateway, "mcp_pep_server_up", Some(0.0)).await;
    gateway.wait_for_log("a server is down").await
}

/// Starts a gateway whose server is checked as often as it is by default.
async fn start_with_checks(env: &mut TestEnv) -> GatewayProcess {
    env.config
        .as_object_mut()
        .unwrap()
        .remove("health_interval");
    env.start().await
}

#[tokio::test]
async fn a_closed_port_is_found_with_no_call() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let origin = format!("http://{}", closed.local_addr().unwrap());
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["url"] = json!(format!("{origin}/mcp?key=synthetic"));
    let gateway = start_with_checks(&mut env).await;
    let line = wait_until_down(&gateway).await;
    assert_says(&line, &[&origin, "refused", "ERROR"]);
    assert!(!line.contains("synthetic"), "{line}");

    let ready = eventually("readiness", async || {
        Some(gateway.get_admin("/readyz").await).filter(|ready| ready.status == 200)
    });
    assert_eq!(ready.await.body, "ok\nservers down: 1\n");
}

#[tokio::test]
async fn an_address_that_answers_without_mcp_is_down_until_it_recovers() {
    for (status, content_type, body, cause) in [
        (404, "text/plain", "Not Found", "lack its path"),
        (200, "text/html", "<html>", "an HTML page"),
        (404, "application/json", r#"{"detail":"none"}"#, "404"),
        (401, "text/plain", "", "credential was refused"),
    ] {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        env.upstream
            .respond_with(move |_| reply(status, content_type, body));
        let gateway = start_with_checks(&mut env).await;
        assert_says(&wait_until_down(&gateway).await, &[cause]);

        env.upstream.respond_with(default_response);
        wait_until_up(&gateway).await;
        gateway.wait_for_log("a server is up again").await;
        assert_eq!(gateway.logged("a server is down").len(), 1);
    }
}

#[tokio::test]
async fn a_check_is_one_handshake_and_ends_its_session() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.upstream.respond_with(|received| {
        let mut response = default_response(received);
        let headers = response.headers_mut();
        headers.insert("mcp-session-id", "one".parse().unwrap());
        response
    });
    let gateway = start_with_checks(&mut env).await;
    wait_until_up(&gateway).await;
    let mut seen = Vec::new();
    for received in env.upstream.received_requests() {
        seen.push(json!([received.method, received.json()["method"]]));
    }
    let expected = json!([
        ["POST", "initialize"],
        ["POST", "notifications/initialized"],
        ["DELETE", null]
    ]);
    assert_eq!(Value::from(seen), expected);
}

#[tokio::test]
async fn a_server_that_goes_away_is_found_and_a_reload_can_turn_its_checks_off() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["health_interval"] = json!("1s");
    let gateway = env.start().await;
    wait_until_up(&gateway).await;
    env.upstream.respond_with(|_| reply(502, "text/plain", ""));
    assert_says(&wait_until_down(&gateway).await, &["502"]);

    env.config["servers"]["s"]["health_interval"] = json!("never");
    env.save();
    gateway.reload().await.unwrap();
    wait_for_gauge(&gateway, "mcp_pep_server_up", None).await;
}

#[tokio::test]
async fn a_server_that_needs_a_callers_token_gets_no_request() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["credential"] = json!({ "exchange": {
        "token_url": format!("{}/token", env.upstream.origin),
        "client_id": "gateway", "client_secret": "synthetic", "audience": "s",
    } });
    let gateway = start_with_checks(&mut env).await;
    wait_until_up(&gateway).await;
    assert!(env.upstream.received_requests().is_empty());
}

#[tokio::test]
async fn a_misspelt_command_is_found_by_check_and_by_the_gateway() {
    let mut env = scripted_env(json!({ "command": ["no-such-program"] })).await;
    let gateway = start_with_checks(&mut env).await;
    let cause = ["`no-such-program` cannot start", "was not found"];
    assert_says(&wait_until_down(&gateway).await, &cause);

    let output = env.run(&["check"]).await;
    assert_says(&output.stderr, &cause);
    assert_says(&output.stdout, &["with 1 warning"]);
}

#[tokio::test]
async fn a_command_that_works_is_started_once_and_again_after_a_failed_call() {
    let env = scripted_env(json!({ "health_interval": "1s" })).await;
    let gateway = env.start().await;
    wait_until_up(&gateway).await;
    started_servers(&env)[0].wait_for_exit().await;
    wait_for_gauge(&gateway, "mcp_pep_server_processes", Some(0.0)).await;
    ScriptedServer::of(&env, &agent_for_user(&env, &gateway, "first")).await;
    wait_for_gauge(&gateway, "mcp_pep_server_processes", Some(1.0)).await;
    assert_eq!(started_servers(&env).len(), 2);

    env.rename_into_place("work/scripted_server.sh", "exit 3");
    let agent = agent_for_user(&env, &gateway, "first");
    assert_eq!(agent.call_reason("crash").await, "upstream_unavailable");
    assert_says(&wait_until_down(&gateway).await, &["exited at start"]);
}
