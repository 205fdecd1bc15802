//! Translation between the revisions. Its output is JSON, keeps the bytes of arguments and content,
//! and has the gateway's own value wherever the gateway states one.

use mcp_pep_wire::json::{Depth, Document, Kind, Splices, Value};
use mcp_pep_wire::mirror::FIRST_STATELESS;
use mcp_pep_wire::translate::{self, ClientProfile, InputRound, META_PREFIX, SUBSCRIPTION_ID};
use mcp_pep_wire::{Message, Method};

use crate::parse;

fn raw_at<'a>(value: Value<'a>, path: &[&str]) -> Option<&'a str> {
    value.at(path).map(Value::raw)
}

pub fn check_request(request: Value<'_>, message: &Message<'_>) {
    // The gateway never translates a reply.
    if message.method == Method::Reply {
        return;
    }
    let profile = ClientProfile::of(message);
    let capabilities = parse(&profile.without_server_requests().capabilities);
    assert!(capabilities.root().get("sampling").is_none());
    parse(&profile.initialize_params(FIRST_STATELESS));

    let stateless = parse(&translate::for_stateless_server(
        request, "2", &profile, None, None,
    ));
    let with_session = parse(&translate::for_session_server(request, "2"));
    for translated in [stateless.root(), with_session.root()] {
        for path in [
            &["method"][..],
            &["params", "name"],
            &["params", "arguments"],
        ] {
            assert_eq!(raw_at(translated, path), raw_at(request, path));
        }
    }
    let version = ["params", "_meta", "io.modelcontextprotocol/protocolVersion"];
    assert_eq!(
        stateless.root().at(&version).unwrap().text().unwrap(),
        FIRST_STATELESS
    );
    assert_eq!(translate::requested_log_level(stateless.root()), None);
    if let Some(meta) = with_session.root().at(&["params", "_meta"]) {
        assert!(meta.members().all(|(key, _)| !key.starts_with(META_PREFIX)));
    }
}

pub fn check_answer(text: &str) {
    let document = parse_answer(text.as_bytes());
    let answer = document.root();
    let edited = |edit: &dyn Fn(&mut Splices)| {
        let mut splices = Splices::default();
        edit(&mut splices);
        parse_answer(&splices.apply(text.as_bytes()))
    };
    let is_object = |key| answer.get(key).map(Value::kind) == Some(Kind::Object);

    let method = Method::ReadResource;
    let stateless =
        edited(&|splices| translate::answer_for_stateless_client(answer, method, splices));
    let with_session =
        edited(&|splices| translate::answer_for_session_client(answer, method, splices));
    for translated in [stateless.root(), with_session.root()] {
        let content = ["result", "content"];
        assert_eq!(raw_at(translated, &content), raw_at(answer, &content));
    }
    let scope = ["result", "cacheScope"];
    assert_eq!(
        raw_at(stateless.root(), &scope),
        is_object("result").then_some(r#""private""#)
    );
    assert_eq!(raw_at(with_session.root(), &scope), None);

    let tool = edited(&|splices| translate::translate_tool(answer, true, splices));
    assert_eq!(raw_at(tool.root(), &["execution"]), None);
    assert_eq!(
        raw_at(tool.root(), &["inputSchema"]),
        raw_at(answer, &["inputSchema"])
    );

    for id in [Some("7"), None] {
        let tagged = edited(&|splices| translate::set_subscription_id(answer, id, splices));
        let tag = raw_at(tagged.root(), &["params", "_meta", SUBSCRIPTION_ID]);
        assert_eq!(tag, id.filter(|_| is_object("params")));
    }
    if let Some(round) = InputRound::of(answer) {
        check_round(round);
    }
}

/// Each of a server's questions becomes one request, and its answer goes back under its own key.
fn check_round(round: InputRound) {
    let count = round.request_count();
    for index in 0..count {
        let request = parse_answer(round.request(index, "q").unwrap().as_bytes());
        assert_eq!(raw_at(request.root(), &["id"]), Some(r#""q""#));
    }
    let next = round.answered(&vec!["{}".to_owned(); count]);
    let request = parse(r#"{"method":"tools/call"}"#);
    let profile = ClientProfile::default();
    let retry = translate::for_stateless_server(request.root(), "2", &profile, None, Some(&next));
    let retry = parse_answer(retry.as_bytes());
    let responses = retry.root().at(&["params", "inputResponses"]);
    assert_eq!(
        responses.map_or(0, |responses| responses.members().count()),
        count
    );
}

/// Parses a text that must be JSON, with the leniency that servers get.
#[track_caller]
fn parse_answer(json: &[u8]) -> Document<'static> {
    match Document::parse_response(json, Depth::whole(Depth::MAX)) {
        Ok(document) => document.into_owned(),
        Err(error) => panic!("{error} in {}", String::from_utf8_lossy(json)),
    }
}
