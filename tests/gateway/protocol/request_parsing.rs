//! What the gateway and a server could read differently never reaches the server.

use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: open, effect: allow, tools: [read, pay, café], resources: ["file:///pub/*", "patient://*"] }
  - { name: ceiling, effect: deny, tools: [pay], when: { args.amount: { gt: 100 } } }
  - { name: sealed-record, effect: deny, resources: ["patient://p-007/*"] }
"#;

fn call(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
}

fn read(arguments: &str) -> String {
    call(&format!(r#"{{"name":"read","arguments":{arguments}}}"#))
}

#[tokio::test]
async fn an_ambiguous_message_is_400() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let good = read("{}");
    let denied = call(r#"{"name":"drop"}"#);
    for batch in [
        format!("[{denied}]"),
        format!(" \r\n\t[{good},{denied}]"),
        "[]".into(),
    ] {
        let response = agent.raw(batch).fetch().await;
        assert_eq!(
            (response.status, &response.json()["error"]["code"]),
            (400, &json!(-32600))
        );
    }
    let texts = [
        call(r#"{"name":"read","Name":"drop"}"#),
        call(r#"{"name":"read","name":"drop"}"#),
        call(r#"{"name":"read","argumentſ":{}}"#),
        call(r#"{"name":"read\u0000drop"}"#),
        call(r#"{"name":["read"]}"#),
        call(r#"["read"]"#),
        good.replace("method", "Method"),
        good.replace(r#""id":1,"#, ""),
        good.replace(r#""id":1"#, r#""id":null"#),
        good.replace(r#""id":1"#, r#""id":1,"result":{}"#),
        good.replace("2.0", "1.0"),
        r#"{"jsonrpc":"2.0","id":1,"result":{},"METHOD":"tools/call"}"#.into(),
        read(r#"{"path":"/pub/a","p\u0061th":"/etc/x"}"#),
        read(r#"{"a":[{"b":{"c":[{"path":1,"p\u0061th":2}]}}]}"#),
        read(r#""{\"path\":1}""#),
        read(r#"{"a":NaN}"#),
        read(r#"{"a":-Infinity}"#),
        read(r#"{"a":010}"#),
        read(r#"{"a":"\ud800"}"#),
        read(r#"{"a":1,}"#),
        read(r#"{/**/}"#),
        format!("{good}x"),
        format!("{good}\n{denied}"),
        format!("\u{feff}{good}"),
        String::new(),
    ];
    let utf16 = good.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = read(r#"{"a":"é"}"#)
        .chars()
        .map(|letter| letter as u8)
        .collect();
    for body in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16, latin1])
    {
        assert_eq!(
            agent.raw(body.clone()).fetch().await.status,
            400,
            "{}",
            String::from_utf8_lossy(&body)
        );
    }
    assert_eq!(env.upstream.received_requests().len(), 0);
    assert_eq!(agent.raw(good).fetch().await.reason(), "ok");
}

#[tokio::test]
async fn no_spelling_of_an_amount_or_a_uri_slips_past_a_rule() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let pay = |members| {
        agent
            .raw(call(&format!(
                r#"{{"name":"pay","arguments":{{{members}}}}}"#
            )))
            .fetch()
    };
    for (members, reason) in [
        (r#""amount":"5000""#, "invalid_arguments"),
        (r#""amount":[5000]"#, "invalid_arguments"),
        (r#""amount":true"#, "invalid_arguments"),
        (r#""amount":null"#, "invalid_arguments"),
        (r#""Amount":5000"#, "invalid_arguments"),
        (r#""amount":1,"AMOUNT":5000"#, "invalid_arguments"),
        (r#""\u0061mount":0.5E4"#, "policy_denied"),
        (r#""amount":100.00000000000000000001"#, "invalid_arguments"),
    ] {
        assert_eq!(pay(members).await.reason(), reason, "{members}");
    }
    assert!(pay(r#""amount":1e400"#).await.refusal().is_object());
    for uri in [
        "file:///pub/%2e%2e/etc/x",
        "file:///pub/../etc/x",
        "file:///pub/.%2E/etc/x",
        "file:///pub/..%2fetc/x",
        "file:///pub/..\\etc\\x",
        "file:///pub/%252e%252e/etc/x",
        "file:///public/x",
        "patient://p%2D007/labs",
        "PATIENT://P-007/labs",
        "patient://x@p-007/labs",
    ] {
        for method in ["resources/read", "resources/subscribe"] {
            assert!(
                agent
                    .legacy(method, json!({ "uri": uri }))
                    .fetch()
                    .await
                    .refusal()
                    .is_object(),
                "{uri}"
            );
        }
    }
    assert_eq!(env.upstream.received_requests().len(), 0);
    assert_eq!(pay(r#""amount":1e2"#).await.reason(), "ok");
    for uri in ["file:///pub/a%20b.txt", "patient://p-001/labs"] {
        assert_eq!(
            agent
                .legacy("resources/read", json!({ "uri": uri }))
                .fetch()
                .await
                .reason(),
            "ok"
        );
    }
}

#[tokio::test]
async fn mirrored_headers_must_agree_with_the_body() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let body = call(
        &json!({ "name": "café", "_meta": { "io.modelcontextprotocol/protocolVersion": MODERN } })
            .to_string(),
    );
    let version = ("mcp-protocol-version", MODERN);
    let method = ("mcp-method", "tools/call");
    let name = ("mcp-name", "=?base64?Y2Fmw6k=?=");
    let send = |headers: &[(&str, &str)]| {
        headers
            .iter()
            .fold(agent.raw(body.clone()), |request, (name, value)| {
                request.header(*name, *value)
            })
            .fetch()
    };
    for headers in [
        &[version, method, ("mcp-name", "read")][..],
        &[version, method, ("mcp-name", "=?base64?cmVhZA==?=")],
        &[version, method, ("mcp-name", "=?base64?Y2Fmw6k?=")],
        &[version, method, ("mcp-name", "=?BASE64?Y2Fmw6k=?=")],
        &[version, ("mcp-method", "tools/list"), name],
        &[version, ("mcp-method", "Tools/Call"), name],
        &[("mcp-protocol-version", LEGACY), method, name],
        &[version, method, name, name],
        &[version, method, method, name],
        &[version, version, method, name],
        &[version, method],
        &[version, name],
        &[method, name],
    ] {
        let response = send(headers).await;
        assert_eq!(
            (response.status, &response.json()["error"]["code"]),
            (400, &json!(-32020)),
            "{headers:?}"
        );
    }
    let legacy = agent
        .legacy("tools/call", json!({ "name": "read" }))
        .header("mcp-name", "pay");
    assert_eq!(legacy.fetch().await.status, 400);
    assert_eq!(env.upstream.received_requests().len(), 0);
    assert_eq!(send(&[version, method, name]).await.reason(), "ok");
    assert_eq!(env.upstream.last().header("mcp-name"), Some(name.1));
}

#[tokio::test]
async fn a_body_must_be_declared_as_plain_json() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let json = ("content-type", "application/json");
    for (headers, status) in [
        (&[][..], 415),
        (&[("content-type", "text/plain")], 415),
        (&[("content-type", "text/plain; application/json")], 415),
        (&[("content-type", "application/json; charset=utf-16")], 415),
        (
            &[json, ("content-type", "application/x-www-form-urlencoded")],
            415,
        ),
        (&[json, ("content-encoding", "gzip")], 415),
        (&[json, ("content-encoding", "identity, br")], 415),
        (&[("content-type", "Application/JSON; charset=UTF-8")], 200),
    ] {
        let request = agent.bare(reqwest::Method::POST).body(read("{}"));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        assert_eq!(request.fetch().await.status, status, "{headers:?}");
    }
    for method in [reqwest::Method::GET, reqwest::Method::DELETE] {
        assert_eq!(
            agent.bare(method).body(read("{}")).fetch().await.status,
            400
        );
    }
    let mut two_lengths = RawConnection::post(
        &gateway,
        &agent.token,
        "content-length: 2\r\ncontent-length: 70",
    )
    .await;
    assert_eq!(two_lengths.status().await, 400);
    assert_eq!(env.upstream.received_requests().len(), 1);
}

#[tokio::test]
async fn ids_and_numbers_keep_their_spelling_both_ways() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let arguments = r#"{ "big" : 18446744073709551617, "price":1.10, "text":"\u00e9\/" }"#;
    for id in ["0", r#""0""#, "9007199254740993", "-1", r#""\u0041""#] {
        let with_id = |text: String| text.replace(r#""id":1"#, &format!(r#""id":{id}"#));
        let result =
            format!(r#"{{"result": {{"structuredContent":{arguments}}},"id":1,"jsonrpc":"2.0"}}"#);
        let with_id_of = |received: &ReceivedRequest, text: &str| {
            text.replace(r#""id":1"#, &format!(r#""id":{}"#, received.json()["id"]))
        };
        let sent = result.clone();
        env.upstream.respond_with(move |received| {
            reply(200, "application/json", with_id_of(received, &sent))
        });
        assert_eq!(
            agent.raw(with_id(read(arguments))).fetch().await.body,
            with_id(result)
        );
        let received = env.upstream.last();
        assert_eq!(received.body, with_id_of(&received, &read(arguments)));
        for refused in [r#"{"name":"drop"}"#, r#"{"name":"pay"}"#, r#"{"name":7}"#] {
            let response = agent.raw(with_id(call(refused))).fetch().await;
            assert!(
                response.body.contains(&format!(r#""id":{id},"#)),
                "{response:?}"
            );
        }
    }
}
