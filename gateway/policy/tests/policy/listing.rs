//! What lists and completions show a caller.

use mcp_pep_policy::{Completion, Denial, Policy, Target};

use crate::support::{allow_when, call, caller, compile, context, deny_when, rules, rules_text};

fn lists(policy: &Policy, claims: &str) -> bool {
    policy.lists(&context(&caller(claims)), Target::Tool("t"))
}

#[test]
fn a_tool_is_listed_if_some_arguments_could_pass() {
    let gold = r#""tier":"gold""#;
    for (when, claims, in_allow, in_deny) in [
        ("args.n: { gt: 0 }", "", true, true),
        ("claims.tier: { eq: gold }", gold, true, false),
        ("claims.tier: { ne: gold }", gold, false, true),
        ("claims.tier: { eq: gold }", "", false, false),
        (
            "claims.tier: { eq: gold }, args.n: { gt: 0 }",
            "",
            false,
            true,
        ),
        (
            "any_of: [{ claims.tier: { eq: gold } }, { args.n: { gt: 0 } }]",
            gold,
            true,
            false,
        ),
        ("args.id: { eq: { ref: claims.id } }", "", false, false),
        (
            "args.id: { eq: { ref: claims.id }, optional: true }",
            "",
            true,
            true,
        ),
        ("now.weekday: { eq: monday }", "", false, true),
    ] {
        assert_eq!(
            (
                lists(&allow_when(when), claims),
                lists(&deny_when(when), claims)
            ),
            (in_allow, in_deny),
            "{when}"
        );
    }
}

#[test]
fn a_tool_that_only_an_empty_list_can_call_is_listed() {
    let policy = deny_when("'args.ids[*]': { any: { ne: { ref: claims.id } } }");
    assert_eq!(call(&policy, "", r#"{"ids":[]}"#), "allowed by a");
    assert!(lists(&policy, ""));
}

#[test]
fn a_lacking_scope_hides_only_with_listing_granted() {
    let text = rules_text(&["name: a, effect: allow, tools: t, scopes: x, resources: 'a://*'"]);
    for (listing, shown) in [("listing: usable", true), ("listing: granted", false)] {
        let policy = compile(&[&text, listing]).unwrap();
        assert_eq!(lists(&policy, ""), shown);
        assert_eq!(
            policy.lists_template(&context(&caller("")), "a://{x}"),
            shown
        );
        assert!(lists(&policy, r#""scope":"x""#));
        assert!(!policy.lists(&context(&caller(r#""scope":"x""#)), Target::Prompt("t")));
    }
}

#[test]
fn a_concrete_resource_is_listed_only_if_it_can_be_read_now() {
    let policy = rules(&[
        "name: a, effect: allow, resources: 'a://{+id}', scopes: x, when: { args.id: { prefix: mine } }",
    ]);
    let scoped = r#""scope":"x""#;
    for (claims, uri, shown) in [
        (scoped, "a://mine", true),
        ("", "a://mine", false),
        (scoped, "a://yours", false),
        (scoped, "a://mine/..", false),
    ] {
        assert_eq!(
            policy.lists_resource(&context(&caller(claims)), uri),
            shown,
            "{claims} {uri}"
        );
    }
}

#[test]
fn a_template_is_listed_if_some_uri_of_it_could_be_read() {
    let policy = rules(&[
        "name: a, effect: allow, resources: ['patient://{id}/labs', 'file:///pub/*', 'db://*', 'http://h.test:81/*']",
        "name: d, effect: deny, resources: ['db://secret/*', 'db://open/{one}']",
    ]);
    for (template, shown) in [
        ("patient://{other_name}/labs", true),
        ("patient://{id}/{section}", true),
        ("patient://{id}/labs{?from,to}", true),
        ("patient://{id}/notes", false),
        ("file:///{+path}", true),
        ("file:///etc/{name}", false),
        ("file:///pub/../{name}", false),
        ("db://{schema}/{table}", true),
        ("db://Secret/{table}", false),
        ("db://open/{table}", false),
        ("db://open/{+path}", true),
        ("http://h.test:{port}/x", true),
        ("db://{unclosed", false),
        (&format!("db://{}", "{?a}b".repeat(3000)), false),
    ] {
        assert_eq!(
            policy.lists_template(&context(&caller("")), template),
            shown,
            "{template}"
        );
    }
}

#[test]
fn a_prompt_completes_only_arguments_that_no_rule_reads() {
    let policy = rules(&[
        "name: a, effect: allow, prompts: p, when: { args.id: { eq: { ref: caller.user } } }",
        "name: b, effect: allow, prompts: scoped, scopes: x",
        "name: d, effect: deny, prompts: p, when: { claims.sub: { ne: { ref: args.owner } } }",
    ]);
    for (prompt, argument, expected) in [
        ("p", "style", Ok(Completion::Forward)),
        ("p", "id", Ok(Completion::Empty)),
        ("p", "ID", Ok(Completion::Empty)),
        ("p", "owner", Ok(Completion::Empty)),
        ("hidden", "style", Err(Denial::NOT_GRANTED)),
        (
            "scoped",
            "style",
            Err(Denial::InsufficientScope {
                rule: "b".into(),
                scopes: vec!["x".into()],
            }),
        ),
    ] {
        assert_eq!(
            policy.complete_prompt(&context(&caller("")), prompt, argument),
            expected,
            "{prompt} {argument}"
        );
    }
}

#[test]
fn a_template_completes_only_where_every_suggestion_could_be_read() {
    let policy = rules(&[
        "name: a, effect: allow, resources: 'chart://{id}/{part}', when: { args.id: { eq: p-1 } }",
        "name: b, effect: allow, resources: ['doc://*', 'db://*', 'file:///pub/*']",
        "name: d, effect: deny, resources: 'db://secret'",
    ]);
    for (template, argument, expected) in [
        ("doc://{name}", "name", Ok(Completion::Forward)),
        ("chart://{id}/{part}", "part", Ok(Completion::Forward)),
        ("chart://{id}/{part}", "id", Ok(Completion::Empty)),
        ("chart://{patient}/{part}", "patient", Ok(Completion::Empty)),
        ("db://{table}", "table", Ok(Completion::Empty)),
        ("file:///{+path}", "path", Ok(Completion::Empty)),
        ("file:///pub/../{name}", "name", Err(Denial::NOT_GRANTED)),
        ("other://{name}", "name", Err(Denial::NOT_GRANTED)),
    ] {
        assert_eq!(
            policy.complete_template(&context(&caller("")), template, argument),
            expected,
            "{template}"
        );
    }
}
