//! Reading a client's JSON-RPC message.

use mcp_pep_wire::{Malformed, Message, Method, RELATED_TASK};

use crate::parse;

pub(crate) fn request(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
}

fn fault(text: &str) -> Malformed {
    Message::read(parse(text).root()).expect_err(text)
}

#[test]
fn finds_what_each_method_acts_on() {
    for (method, params, subject) in [
        (
            "tools/call",
            r#"{"name":"p\u0061y","arguments":null}"#,
            r#"Tool("pay")"#,
        ),
        (r"tools\/call", r#"{"name":"pay"}"#, r#"Tool("pay")"#),
        ("prompts/get", r#"{"name":"a b"}"#, r#"Prompt("a b")"#),
        (
            "resources/read",
            r#"{"uri":"a://b"}"#,
            r#"Resource("a://b")"#,
        ),
        (
            "resources/subscribe",
            r#"{"uri":"a://b"}"#,
            r#"Resource("a://b")"#,
        ),
        ("tasks/result", r#"{"taskId":"t"}"#, r#"Task("t")"#),
        (
            "subscriptions/listen",
            r#"{"notifications":{"resourceSubscriptions":["a","b"]}}"#,
            r#"Resources(["a", "b"])"#,
        ),
        ("subscriptions/listen", "{}", "Resources([])"),
        (
            "completion/complete",
            r#"{"ref":{"type":"ref/prompt","name":"p","uri":null},"argument":{"name":"a"}}"#,
            r#"PromptArgument { prompt: "p", argument: "a" }"#,
        ),
        (
            "completion/complete",
            r#"{"ref":{"type":"ref/resource","uri":"a://{x}"},"argument":{"name":"x"}}"#,
            r#"TemplateArgument { template: "a://{x}", argument: "x" }"#,
        ),
        ("tools/list", "null", "Nothing"),
    ] {
        let text = request(method, params);
        assert_eq!(
            format!("{:?}", Message::read(parse(&text).root()).unwrap().subject),
            subject
        );
    }
}

#[test]
fn tells_notifications_replies_and_extensions_apart() {
    for (rest, method, arguments) in [
        (
            r#""method":"notifications/initialized""#,
            Method::Initialized,
            None,
        ),
        (r#""id":0,"result":{}"#, Method::Reply, None),
        (r#""id":null,"error":{"code":1}"#, Method::Reply, None),
        (
            r#""method":"acme/note","params":{"a":1}"#,
            Method::Extension,
            Some(r#"{"a":1}"#),
        ),
    ] {
        let text = format!(r#"{{"jsonrpc":"2.0",{rest}}}"#);
        let document = parse(&text);
        let message = Message::read(document.root()).unwrap();
        assert_eq!(
            (message.method, message.arguments.map(|value| value.raw())),
            (method, arguments)
        );
        assert!(message.id.is_none());
    }
}

#[test]
fn refuses_a_bad_envelope() {
    assert_eq!(
        fault(&format!(" \n[{}]", request("ping", "{}"))),
        Malformed::Batch
    );
    for text in [
        "7",
        r#"{"id":1,"method":"ping"}"#,
        r#"{"jsonrpc":2.0,"id":1,"method":"ping"}"#,
    ] {
        assert!(matches!(fault(text), Malformed::Envelope(_)), "{text}");
    }
    for rest in [
        r#""method":"tools/call","params":{"name":"a"}"#,
        r#""id":null,"method":"ping""#,
        r#""id":1.5,"method":"ping""#,
        r#""id":[1],"method":"ping""#,
        r#""id":1,"method":"notifications/initialized""#,
        r#""id":1,"method":"ping","result":{}"#,
        r#""id":1,"result":{},"error":{}"#,
        r#""id":1,"result":{},"params":{}"#,
        r#""result":{}"#,
        r#""id":1"#,
        r#""id":1,"method":["ping"]"#,
        r#""id":1,"method":"tools/call ""#,
    ] {
        assert!(
            matches!(
                fault(&format!(r#"{{"jsonrpc":"2.0",{rest}}}"#)),
                Malformed::Envelope(_)
            ),
            "{rest}"
        );
    }
}

#[test]
fn refuses_keys_that_a_server_could_take_for_a_field() {
    for (text, field) in [
        (
            r#"{"jsonrpc":"2.0","id":1,"Method":"tools/call","result":{}}"#.into(),
            "method",
        ),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"ping","paramſ":{}}"#.into(),
            "params",
        ),
        (
            r#"{"jsonrpc":"2.0","id":1,"result":{"_Meta":{}}}"#.into(),
            "_meta",
        ),
        (
            request("tools/call", r#"{"name":"read","Name":"drop"}"#),
            "name",
        ),
        (
            request("tools/call", r#"{"name":"read","ARGUMENTS":{}}"#),
            "arguments",
        ),
        (
            request("tools/call", r#"{"name":"read","meta":{}}"#),
            "_meta",
        ),
        (
            request("tasks/get", r#"{"taskId":"a","task_id":"b"}"#),
            "taskId",
        ),
        (
            request(
                "subscriptions/listen",
                r#"{"notifications":{"resource_subscriptions":[]}}"#,
            ),
            "resourceSubscriptions",
        ),
    ] {
        assert_eq!(fault(&text), Malformed::Lookalike(field));
    }
}

#[test]
fn refuses_params_of_the_wrong_shape() {
    let too_long = format!(r#"{{"name":"{}"}}"#, "a".repeat(16 * 1024 + 1));
    let related = format!(r#"{{"_meta":{{"{RELATED_TASK}":{{"taskId":7}}}}}}"#);
    for (method, params, field) in [
        ("tools/call", r#"["pay"]"#, "params"),
        ("tools/call", "{}", "params.name"),
        ("tools/call", r#"{"name":["pay"]}"#, "params.name"),
        ("tools/call", r#"{"name":"pay\u0000x"}"#, "params.name"),
        ("tools/call", r#"{"name":"\ufeffpay"}"#, "params.name"),
        ("tools/call", &too_long, "params.name"),
        (
            "tools/call",
            r#"{"name":"pay","arguments":"{}"}"#,
            "params.arguments",
        ),
        ("resources/read", r#"{"uri":" a://b"}"#, "params.uri"),
        (
            "subscriptions/listen",
            r#"{"notifications":{"resourceSubscriptions":"a"}}"#,
            "resourceSubscriptions",
        ),
        (
            "subscriptions/listen",
            r#"{"notifications":{"taskIds":[7]}}"#,
            "taskId",
        ),
        ("ping", &related, "taskId"),
        (
            "completion/complete",
            r#"{"ref":{"type":"ref/prompt","name":"p","uri":"u"},"argument":{"name":"a"}}"#,
            "params.ref",
        ),
    ] {
        assert!(
            matches!(fault(&request(method, params)), Malformed::Param(name, _) if name == field),
            "{params}"
        );
    }
}

#[test]
fn ids_keep_their_spelling_in_refusals_too() {
    for id in ["0", r#""0""#, "9007199254740993", "-1", r#""\u0041""#] {
        let text = format!(r#"{{"id":{id},"method":"tools/call"}}"#);
        assert_eq!(Message::id_of(parse(&text).root()).unwrap().raw(), id);
    }
    for text in [r#"{"id":{},"method":"a"}"#, r#"{"id":1,"result":{}}"#] {
        assert!(Message::id_of(parse(text).root()).is_none());
    }
}

#[test]
fn gathers_every_task_id() {
    let meta = format!(r#""_meta":{{"{RELATED_TASK}":{{"taskId":"r"}}}}"#);
    for (text, expected) in [
        (
            request("tasks/get", &format!(r#"{{"taskId":"a",{meta}}}"#)),
            "ra",
        ),
        (
            request(
                "subscriptions/listen",
                r#"{"notifications":{"taskIds":["a","b"]}}"#,
            ),
            "ab",
        ),
        (
            format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{{meta}}}}}"#),
            "r",
        ),
    ] {
        let document = parse(&text);
        let ids = Message::read(document.root()).unwrap().task_ids;
        assert_eq!(
            ids.iter().map(|id| id.text().unwrap()).collect::<String>(),
            expected
        );
    }
}

#[test]
fn initialize_speaks_the_version_that_it_proposes() {
    let params = r#"{"protocolVersion":"2025-03-26","clientInfo":{"name":"c"},
        "_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}"#;
    let text = request("initialize", params);
    let document = parse(&text);
    let message = Message::read(document.root()).unwrap();
    assert_eq!(message.version.as_deref(), Some("2025-03-26"));
    assert_eq!(message.client_info().unwrap().raw(), r#"{"name":"c"}"#);
}

#[test]
fn other_spellings_of_mcps_methods_are_reserved() {
    for name in [
        "tools/call",
        "Tools/Call",
        "/tools/call",
        "tools.call",
        "tools/new",
        "PING",
        "taſks/get",
    ] {
        assert!(Method::is_reserved(name), "{name}");
    }
    for name in ["acme/tools", "toolshed/open", "notifications/acme"] {
        assert!(!Method::is_reserved(name), "{name}");
    }
}
