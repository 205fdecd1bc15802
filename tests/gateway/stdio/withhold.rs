//! `withhold:`, for a server of either kind.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::*;

const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const FEATURES: [(&str, &str); 3] = [
    ("roots", "roots/list"),
    ("sampling", "sampling/createMessage"),
    ("elicitation", "elicitation/create"),
];

fn answer_to(feature: &str) -> Value {
    match feature {
        "roots" => json!({ "roots": [{ "uri": "file:///" }] }),
        "sampling" => {
            json!({ "role": "assistant", "model": "synthetic", "content": { "type": "text", "text": "Yes." } })
        }
        _ => json!({ "action": "accept", "content": {} }),
    }
}

/// A server that is not given one feature, with a session open.
struct Scene {
    world: World,
    _gateway: Process,
    session: Session,
    is_stdio: bool,
    withheld: &'static str,
}

async fn in_every_scene(test: impl AsyncFn(&Scene)) {
    for (is_stdio, (withheld, _)) in [false, true]
        .into_iter()
        .flat_map(|kind| FEATURES.map(|feature| (kind, feature)))
    {
        let mut world = if is_stdio {
            world_with(json!({})).await
        } else {
            World::new(ALLOW_ALL).await
        };
        world.config["servers"]["s"]["withhold"] = json!([withheld]);
        world
            .upstream
            .answer(|seen| with_header(usual_answer(seen), "mcp-session-id", "the-session"));
        let gateway = world.start().await;
        let agent = world.agent(&gateway, json!({}));
        let session = Session::from(&agent, &agent.initialize(LEGACY).answer().await);
        test(&Scene {
            world,
            _gateway: gateway,
            session,
            is_stdio,
            withheld,
        })
        .await;
    }
}

impl Scene {
    fn heard(&self) -> String {
        let over_http = self
            .world
            .upstream
            .seen()
            .into_iter()
            .map(|seen| seen.body + "\n");
        over_http
            .chain(started(&self.world).iter().map(Puppet::heard))
            .collect()
    }

    async fn hears(&self, text: &str) -> Value {
        let find = async || {
            serde_json::from_str(self.heard().lines().find(|line| line.contains(text))?).ok()
        };
        eventually(text, find).await
    }

    /// Sends a `waiting(mark)` call, to which the server says `messages`. The last is its answer.
    async fn play(&self, call: RequestBuilder, mark: &str, mut messages: Vec<Value>) -> Answer {
        let (stream, call) = (self.world.upstream.stream_next(), begin(call));
        messages.last_mut().unwrap()["id"] = self.hears(mark).await["id"].clone();
        let puppet = started(&self.world)
            .into_iter()
            .find(|puppet| puppet.heard().contains(mark));
        for message in messages {
            match &puppet {
                Some(puppet) => puppet.says(message),
                None => stream.send(sse(message)).unwrap(),
            }
        }
        drop(stream);
        call.await.unwrap()
    }

    fn verdict(&self, feature: &str) -> &str {
        if feature == self.withheld {
            "policy_denied"
        } else {
            "ok"
        }
    }
}

#[tokio::test]
async fn the_server_is_not_told_of_the_capability() {
    in_every_scene(async |scene| {
        let tasks =
            json!({ "requests": { "sampling": { "createMessage": {} }, "elicitation": { "create": {} } } });
        let offered =
            json!({ "roots": {}, "sampling": {}, "elicitation": {}, "experimental": {}, "tasks": tasks });
        let mut expected = merged(offered.clone(), &json!({ scene.withheld: null }));
        expected["tasks"]["requests"].as_object_mut().unwrap().remove(scene.withheld);
        let (agent, offered) =
            (&scene.session.agent, merged(offered, &json!({ scene.withheld.to_uppercase(): {} })));

        let params = json!({ "protocolVersion": LEGACY, "capabilities": offered, "mark": "in a session" });
        assert_eq!(agent.legacy("initialize", params).answer().await.reason(), "ok");
        assert_eq!(scene.hears("in a session").await["params"]["capabilities"], expected);
        let params = json!({ "name": "stateless", "_meta": { CAPABILITIES: offered } });
        assert_eq!(agent.modern("tools/call", params).answer().await.reason(), "ok");
        assert_eq!(scene.hears("stateless").await["params"]["_meta"][CAPABILITIES], expected);
    })
    .await;
}

#[tokio::test]
async fn a_server_that_asks_anyway_is_declined_and_the_client_never_knows() {
    in_every_scene(async |scene| {
        let requests = FEATURES
            .map(|(feature, method)| json!({ "id": format!("for {feature}"), "method": method }));
        let messages = [&requests[..], &[json!({ "result": {} })]].concat();
        let answer = scene
            .play(
                scene.session.ask("tools/call", waiting("the call")),
                "the call",
                messages,
            )
            .await;
        assert_eq!(answer.reason(), "ok");
        for (feature, method) in FEATURES {
            assert_eq!(
                answer.body.contains(method),
                feature != scene.withheld,
                "{answer:?}"
            );
        }
        assert_eq!(
            scene.hears(&format!("for {}", scene.withheld)).await["error"]["code"],
            -32601
        );
        if !scene.is_stdio {
            assert_eq!(
                scene.world.upstream.last().header("mcp-session-id"),
                Some("the-session")
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_reply_or_notice_that_nobody_asked_for_does_not_arrive() {
    in_every_scene(async |scene| {
        let session = &scene.session;
        for (feature, _) in FEATURES {
            let reply = json!({ "id": format!("for {feature}"), "result": answer_to(feature) });
            assert_eq!(
                session.send(reply).answer().await.status == 202,
                feature != scene.withheld
            );
        }
        assert_eq!(
            session
                .send(json!({ "method": "notifications/roots/list_changed" }))
                .answer()
                .await
                .status,
            202
        );
        assert_eq!(session.ping().await, 200);
        for (feature, _) in FEATURES {
            assert_eq!(
                scene.heard().contains(&format!("for {feature}")),
                feature != scene.withheld
            );
        }
        assert_eq!(
            scene.heard().contains("list_changed"),
            scene.withheld != "roots"
        );
    })
    .await;
}

#[tokio::test]
async fn input_responses_of_that_kind_are_refused() {
    in_every_scene(async |scene| {
        for (feature, _) in FEATURES {
            let params =
                json!({ "name": format!("with-{feature}"), "inputResponses": { "key": answer_to(feature) } });
            assert_eq!(
                scene.session.agent.modern("tools/call", params).answer().await.reason(),
                scene.verdict(feature)
            );
            assert_eq!(scene.heard().contains(&format!("with-{feature}")), feature != scene.withheld);
        }
    })
    .await;
}

#[tokio::test]
async fn an_answer_that_asks_for_it_becomes_a_refusal() {
    in_every_scene(async |scene| {
        for (feature, method) in FEATURES {
            let mark = format!("needs {feature}");
            let result =
                json!({ "resultType": "input_required", "inputRequests": { "key": { "method": method } } });
            let call = scene.session.agent.modern("tools/call", waiting(&mark));
            let answer = scene.play(call, &mark, vec![json!({ "result": result })]).await;
            assert_eq!((answer.reason().as_str(), &answer.json()["id"]), (scene.verdict(feature), &json!(1)));
        }
        let data = json!({ "elicitations": [{ "mode": "url", "url": "https://form.test" }] });
        let error = json!({ "error": { "code": -32042, "message": "Open this.", "data": data } });
        let answer =
            scene.play(scene.session.ask("tools/call", waiting("by URL")), "by URL", vec![error]).await;
        assert_eq!(answer.body.contains("form.test"), scene.withheld != "elicitation", "{answer:?}");
    })
    .await;
}
