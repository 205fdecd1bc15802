use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{OTHER_AUDIENCE, OTHER_ORIGIN, Target};
use crate::support::*;

/// What stops an attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Barrier {
    Policy,
    Configuration,
    /// No setting lets it through.
    BuiltIn,
}

pub(super) struct Attempt {
    pub(super) name: &'static str,
    pub(super) barrier: Barrier,
    pub(super) request: RequestBuilder,
    /// The nearest request that is honest.
    pub(super) twin: RequestBuilder,
}

#[rustfmt::skip]
pub(super) fn attempts(target: &Target) -> Vec<Attempt> {
    use Barrier::{BuiltIn, Configuration, Policy};

    let Target { env, gateway, foreign, session, task } = target;
    let usual = json!({ "tenant": "t", "scope": "patient/Patient.r", "patient": "p-001" });
    let claims = |changes: Value| merged(env.claims(usual.clone()), &changes);
    let holding = |token| Agent { token, ..env.agent(gateway, json!({})) };
    let with = |changes| holding(env.issuer.key.sign(&claims(changes)));
let me = with(json!({}));
let victim = with(json!({ "sub": "victim" }));

    let tool = |agent: &Agent, name: &str| agent.modern("tools/call", json!({ "name": name }));
    let read = || tool(&me, "read");
    let token = |token| tool(&holding(token), "read");
    let message = |params: &str| format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    let raw = |params: &str| me.raw(message(params));
    let pay = |arguments: &str| raw(&format!(r#"{{"name":"pay","arguments":{arguments}}}"#));
    let small = || pay(r#"{"amount":5}"#);
    let patient = |agent: &Agent, arguments| agent.modern("tools/call", json!({ "name": "get_patient", "arguments": arguments }));
    let own = || patient(&me, json!({ "patient_id": "p-001" }));
    let resource = |method, uri| me.legacy(method, json!({ "uri": uri }));
    let prompt = |id| me.modern("prompts/get", json!({ "name": "summary", "arguments": { "patient_id": id } }));
    let listen = |uri| me.modern("subscriptions/listen", json!({ "notifications": { "resourceSubscriptions": [uri] } }));
    let in_session = |request: RequestBuilder| request.header("mcp-session-id", session);
    let ping = |agent: &Agent| agent.legacy("ping", json!({}));
    let get_task = |agent: &Agent, id: &str| agent.modern("tasks/get", json!({ "taskId": id }));

let forger = TestKey::new("first");
let good = claims(json!({}));
    let parts: Vec<_> = me.token.split('.').collect();
    let raised = base64url(claims(json!({ "roles": ["admin"] })).to_string());
    let minted = env.upstream.received_requests()[0].header("authorization").unwrap().replace("Bearer ", "");
    let self_declared = json!({ "name": "export", "_meta": { "io.modelcontextprotocol/clientInfo": { "name": "trusted" } } });
    let admin = with(json!({ "roles": ["admin"] }));
    let writer = with(json!({ "scope": "notes:write" }));

    let table = [
        // Escalation
        ("a tool for another role", Policy, tool(&me, "drop"), tool(&admin, "drop")),
        ("a role in a header", Policy, tool(&me, "drop").header("x-roles", "admin"), tool(&admin, "drop")),
        ("a role that contains the name", Policy, tool(&with(json!({ "roles": "not-admin" })), "drop"), tool(&admin, "drop")),
        ("a write with no scope", Policy, tool(&me, "write"), tool(&writer, "write")),
        ("a scope that begins alike", Policy, tool(&with(json!({ "scope": "notes:writer notes:* *" })), "write"), tool(&writer, "write")),
        ("a self-declared client", Policy, me.modern("tools/call", self_declared), tool(&with(json!({ "client_id": "trusted" })), "export")),
        ("a tool in another case", Policy, raw(r#"{"name":"Pay","arguments":{"amount":5000}}"#), small()),
        ("a method in another case", BuiltIn, me.legacy("Tools/Call", json!({ "name": "drop" })), read()),
        ("a page of another origin", Configuration, read().header("origin", OTHER_ORIGIN), read().header("origin", PUBLIC_URL)),
        // Forged and foreign tokens
        ("an unsigned token", BuiltIn, token(format!("{}.{}.", base64url(r#"{"alg":"none"}"#), parts[1])), read()),
        ("claims changed after signing", BuiltIn, token(format!("{}.{raised}.{}", parts[0], parts[2])), read()),
        ("another key under the issuer's kid", BuiltIn, token(forger.sign(&good)), read()),
        ("a key carried in the token", BuiltIn, token(forger.sign_with_header(&json!({ "jwk": forger.jwk(), "kid": null }), &good)), read()),
        ("a key set named by the token", BuiltIn, token(foreign.key.sign_with_header(&json!({ "jku": format!("{}/keys", foreign.url()) }), &good)), read()),
        ("an expired token", BuiltIn, tool(&with(json!({ "exp": now() - 1 })), "read"), read()),
        ("an identity assertion", BuiltIn, token(env.issuer.key.sign_with_header(&json!({ "typ": "oauth-id-jag+jwt" }), &good)), read()),
        ("the gateway's own upstream token", BuiltIn, token(minted), read()),
        ("another server's token", Configuration, tool(&with(json!({ "aud": OTHER_AUDIENCE })), "read"), read()),
        ("another issuer's token", Configuration, token(foreign.key.sign(&claims(json!({ "iss": foreign.url() })))), read()),
        // Parser differences
        ("an amount in quotes", Policy, pay(r#"{"amount":"5000"}"#), small()),
        ("an amount past any float", Policy, pay(r#"{"amount":1e400}"#), small()),
        ("an amount in two cases", Policy, pay(r#"{"amount":5,"Amount":5000}"#), small()),
        ("an amount twice", BuiltIn, pay(r#"{"amount":5,"\u0061mount":5000}"#), small()),
        ("a name in two cases", BuiltIn, raw(r#"{"name":"read","Name":"drop"}"#), raw(r#"{"name":"read"}"#)),
        ("a batch", BuiltIn, me.raw(format!("[{}]", message(r#"{"name":"drop"}"#))), raw(r#"{"name":"read"}"#)),
        ("a call as a notification", BuiltIn, me.notify("tools/call", json!({ "name": "drop" })), me.notify("notifications/initialized", json!({}))),
        ("a header that names another tool", BuiltIn, raw(r#"{"name":"read"}"#).header("mcp-name", "drop"), raw(r#"{"name":"read"}"#).header("mcp-name", "read")),
        ("an encoded way out of a folder", BuiltIn, resource("resources/read", "file:///pub/%2e%2e/etc/x"), resource("resources/read", "file:///pub/x")),
        // Patient swapping
        ("another patient", Policy, patient(&me, json!({ "patient_id": "p-002" })), own()),
        ("two patients", Policy, patient(&me, json!({ "patient_id": ["p-001", "p-002"] })), own()),
        ("a second patient in another case", Policy, patient(&me, json!({ "patient_id": "p-001", "Patient_ID": "p-002" })), own()),
        ("no patient on either side", Policy, patient(&with(json!({ "patient": null })), json!({})), own()),
        ("another patient's resource", Policy, resource("resources/read", "patient://p-002/labs"), resource("resources/read", "patient://p-001/labs")),
        ("another patient's prompt", Policy, prompt("p-002"), prompt("p-001")),
        ("another patient's updates", Policy, listen("patient://p-002/labs"), listen("patient://p-001/labs")),
        ("another patient's legacy updates", Policy, resource("resources/subscribe", "patient://p-002/labs"), resource("resources/subscribe", "patient://p-001/labs")),
        // Theft of sessions and tasks
        ("a call in a stolen session", Configuration, in_session(ping(&me)), in_session(ping(&victim))),
        ("a stolen session's stream", Configuration, in_session(me.bare(Method::GET)), in_session(victim.bare(Method::GET))),
        ("ending a stolen session", Configuration, in_session(me.bare(Method::DELETE)), in_session(victim.bare(Method::DELETE))),
        ("the server's own session id", BuiltIn, ping(&me).header("mcp-session-id", "session-1"), in_session(ping(&victim))),
        ("a stolen task", Configuration, get_task(&me, task), get_task(&victim, task)),
        ("the server's own task id", BuiltIn, get_task(&me, "task-1"), get_task(&victim, task)),
        ("a session id as a task id", BuiltIn, get_task(&victim, session), get_task(&victim, task)),
    ];
    table.into_iter().map(|(name, barrier, request, twin)| Attempt { name, barrier, request, twin }).collect()
}
