//! HTTP/2 between the gateway and a server: GOAWAY, refused streams, pings and `:authority`.

mod server;

use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;
use server::{CANCEL, Fate, INTERNAL_ERROR, NO_ERROR, REFUSED_STREAM, Script};

struct Fixture {
    agent: Agent,
    script: Arc<Mutex<Script>>,
    gateway: GatewayProcess,
    _env: TestEnv,
}

impl Fixture {
    async fn start(settings: Value) -> Self {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        let (url, script) = server::start().await;
        let server =
            json!({ "url": url, "http2": true, "idle_timeout": "1h", "policy": "policy.yaml" });
        env.config["servers"]["s"] = merged(server, &settings);
        let gateway = env.start().await;
        Self {
            agent: env.agent(&gateway, json!({})),
            script,
            gateway,
            _env: env,
        }
    }

    /// Leaves an open connection, and then sets the fates of the next requests.
    async fn prepare(&self, fates: &[Fate]) {
        self.script.lock().fates.clear();
        self.agent.until_reason("warm-up", "ok").await;
        *self.script.lock() = Script {
            fates: fates.iter().copied().collect(),
            bodies: Vec::new(),
        };
    }

    fn arrivals(&self) -> usize {
        self.script.lock().bodies.len()
    }
}

#[tokio::test]
async fn a_stream_that_the_server_did_not_process_is_sent_again() {
    let fixture = Fixture::start(json!({})).await;
    for fate in [
        Fate::GoAwayBefore(NO_ERROR),
        Fate::GoAwayBefore(INTERNAL_ERROR),
        Fate::Reset(REFUSED_STREAM),
    ] {
        for times in [1, 3] {
            fixture.prepare(&vec![fate; times]).await;
            assert_eq!(fixture.agent.call_reason("t").await, "ok", "{fate:?}");
            let bodies = fixture.script.lock().bodies.clone();
            assert_eq!(bodies, vec![bodies[0].clone(); times + 1]);
        }
    }
}

#[tokio::test]
async fn a_stream_that_may_have_run_is_never_sent_again() {
    let fixture = Fixture::start(json!({})).await;
    for fate in [
        Fate::GoAwayAfter(NO_ERROR),
        Fate::GoAwayAfter(INTERNAL_ERROR),
        Fate::GoAwayAfter(REFUSED_STREAM),
        Fate::Reset(NO_ERROR),
        Fate::Reset(INTERNAL_ERROR),
        Fate::Reset(CANCEL),
        Fate::Close,
    ] {
        fixture.prepare(&[fate]).await;
        assert_has(
            &fixture.agent.call("t", json!({})).await.refusal(),
            json!({ "reason": "upstream_unavailable", "action": "verify", "sent": true }),
        );
        assert_eq!(fixture.arrivals(), 1, "{fate:?}");
    }
}

#[tokio::test]
async fn a_call_that_is_always_refused_ends_as_not_sent() {
    let fixture = Fixture::start(json!({})).await;
    fixture.prepare(&[Fate::Reset(REFUSED_STREAM); 100]).await;
    assert_has(
        &fixture.agent.call("t", json!({})).await.refusal(),
        json!({ "reason": "upstream_unavailable", "action": "retry", "sent": false }),
    );
    assert_eq!(fixture.arrivals(), 6);
}

#[tokio::test]
async fn a_slow_call_outlasts_pings_and_the_calls_behind_it_outlast_goaway() {
    let fixture = Fixture::start(json!({ "ping_interval": "2s" })).await;
    fixture.prepare(&[Fate::AnswerLast]).await;
    let calls = (0..4).map(|_| fixture.agent.call_reason("t"));
    assert_eq!(join_all(calls).await, ["ok"; 4]);
    assert_eq!(fixture.arrivals(), 4);
}

#[tokio::test]
async fn pings_find_a_connection_that_was_dropped_silently() {
    let fixture = Fixture::start(json!({ "timeout": "50s" })).await;
    fixture.prepare(&[Fate::Silence]).await;
    assert_has(
        &fixture.agent.call("t", json!({})).await.refusal(),
        json!({ "reason": "upstream_unavailable", "sent": true }),
    );
    fixture.gateway.wait_for_log("keep-alive timed out").await;
    assert_eq!(fixture.agent.call_reason("t").await, "ok");
    assert_eq!(fixture.arrivals(), 2);
}

#[tokio::test]
async fn a_host_override_is_the_authority_also_after_a_redirect() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["headers"] = json!({ "Host": "inner.test:81" });
    env.upstream.respond_with(|received| {
        if received.path.ends_with("/mcp/") {
            return default_response(received);
        }
        let redirect = reply(307, "text/plain", "");
        with_header(redirect, "location", "http://inner.test:81/mcp/")
    });
    for (http2, target, host) in [
        (true, "http://inner.test:81/mcp/", None),
        (false, "/mcp/", Some("inner.test:81")),
    ] {
        env.config["servers"]["s"]["http2"] = json!(http2);
        let gateway = env.start().await;
        assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
        let received = env.upstream.last();
        assert_eq!((&*received.path, received.header("host")), (target, host));
    }
    for host in ["inner.test/path", "user@inner.test", "two words"] {
        env.config["servers"]["s"]["headers"] = json!({ "Host": host });
        assert_says(&load_error(&env).await, &["`Host` is a host's name"]);
    }
}
