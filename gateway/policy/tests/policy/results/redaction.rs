//! `redact`, and the operator `finds`.

use mcp_pep_policy::{Origin, Target};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{both, entry, judge, judge_text, passed, summary, text_block, texts};
use crate::support::{seeded, truth};

const ADDRESS: &str = "canary.bird@example.com";
const CARD: u64 = 4_111_111_111_111_111;

fn redacted_text(keys: &str, text: &str) -> String {
    let result = passed(&entry(keys), &json!({ "content": [text_block(text)] })).unwrap();
    texts(&result)[0].to_owned()
}

#[test]
fn a_match_is_replaced_by_its_name_and_all_else_stays() {
    let keys = "redact: [card, email, { name: employee-id, matches: 'E-[0-9]{6}' }]";
    let text = format!("é E-123456 paid with {CARD}, says {ADDRESS}.");
    assert_eq!(
        redacted_text(keys, &text),
        "é [REDACTED:employee-id] paid with [REDACTED:card], says [REDACTED:email]."
    );
    let judgement = judge(&entry(keys), &both(&json!({ "a": "nothing", "n": 12 })));
    assert!(judgement.edited.is_none() && judgement.acts.is_empty());
}

#[test]
fn a_redacted_key_never_repeats_another() {
    for data in [
        json!({ "a@example.com (2)": 1, "b@example.com": 2 }),
        json!({ "a@example.com": 1, "[REDACTED:email]": 2 }),
        json!({ "a@example.com": 1, "b@example.com": 2, "[REDACTED:email] (2)": 3 }),
    ] {
        let result = passed(&entry("redact: [email]"), &both(&data)).unwrap();
        let members = |object: &Value| object.as_object().unwrap().len();
        assert_eq!(
            members(&result["structuredContent"]),
            members(&data),
            "{data}"
        );
    }
}

#[test]
fn an_expression_with_many_matches_finds_what_the_regex_library_finds() {
    let mut random = fastrand::Rng::with_seed(1);
    for pattern in [
        "a(.*;)?",
        "a.*;|b",
        "(?s)a.*?;",
        "[ab]+",
        "(a|ab)(b*;)*",
        "(a*)*b|é+",
        r"\b[abé]\w*\b(.*;)?",
        r"\ba*",
        r"\b|a+",
        r"(?m)^a+|b+$",
        "(?i)É+?b*",
    ] {
        let policy = entry(&format!("redact: [{{ name: x, matches: '{pattern}' }}]"));
        let regex = regex::Regex::new(pattern).unwrap();
        for _ in 0..40 {
            let pieces = ["a", "a", "ab", "b", "b", " ", " ", "é", "語", ";", "\n"];
            let text: String = (0..400).map(|_| random.choice(pieces).unwrap()).collect();
            let expected = regex.replace_all(&text, |found: &regex::Captures<'_>| {
                if found[0].is_empty() {
                    ""
                } else {
                    "[REDACTED:x]"
                }
            });
            let result = passed(&policy, &json!({ "content": [text_block(&text)] })).unwrap();
            assert_eq!(texts(&result), [&*expected], "{pattern} in {text:?}");
        }
    }
}

#[test]
fn json_stays_json_with_its_keys_and_numbers_redacted() {
    let data = json!({ "card": CARD, ADDRESS: 1, "other@example.com": 2 });
    let result = passed(&entry("redact: [card, email]"), &both(&data)).unwrap();
    let expected =
        json!({ "card": "[REDACTED:card]", "[REDACTED:email]": 1, "[REDACTED:email] (2)": 2 });
    assert_eq!(result["structuredContent"], expected);
    assert_eq!(
        serde_json::from_str::<Value>(texts(&result)[0]).unwrap(),
        expected
    );
}

#[test]
fn a_key_names_a_secret_in_each_copy() {
    let password = ["tr0ub4dor", "-3xK9"].concat();
    let pairs = json!([
        { "name": "DB_PASSWORD", "value": password },
        { "Name": "DB_PASSWORD", "Value": password },
        { "Key": "api_key", "Value": password },
        { "ParameterKey": "DBPassword", "ParameterValue": password },
    ]);
    let data = json!({ "password": password, "env": pairs });
    let result = passed(&entry("redact: [secrets]"), &both(&data)).unwrap();
    assert!(!result.to_string().contains(&password), "{result}");
}

#[test]
fn the_prefix_of_the_protocols_own_keys_is_no_url() {
    let policy = entry("redact: [url, email]");
    let meta = json!({ "io.modelcontextprotocol/related-task": { "taskId": "7" } });
    let result = json!({ "content": [], "_meta": meta });
    assert_eq!(passed(&policy, &result), Some(result));
    let result =
        json!({ "content": [], "_meta": { format!("io.modelcontextprotocol/{ADDRESS}"): 1 } });
    let got = passed(&policy, &result).unwrap().to_string();
    assert!(!got.contains(ADDRESS), "{got}");
}

#[test]
fn what_the_protocol_needs_is_left_alone() {
    let policy = entry("redact: [{ name: digits, matches: '[0-9]{4}' }]");
    let result = json!({
        "content": [{ "type": "image", "data": "AA1234==", "mimeType": "image/png" }],
        "requestState": "1234",
        "ttlMs": 1234,
        "task": { "taskId": "1234", "ttl": 60000 },
    });
    assert_eq!(passed(&policy, &result), Some(result));
    let disguised =
        json!({ "structuredContent": { "type": "image", "data": "1234", "requestState": "1234" } });
    assert!(
        !passed(&policy, &disguised)
            .unwrap()
            .to_string()
            .contains("1234")
    );
}

#[test]
fn a_redacted_uri_is_still_a_uri() {
    let link = json!({ "content": [{ "type": "resource_link", "name": "n", "uri": "https://example.com/a" }] });
    assert_eq!(
        passed(&entry("redact: [url]"), &link).unwrap()["content"][0]["uri"],
        "redacted:uri"
    );
}

#[test]
fn half_a_surrogate_pair_hides_nothing() {
    let policy = entry("redact: [email]");
    let call = summary(&policy, Target::Tool("t"), "{}");
    let message = format!(
        r#"{{"id":1,"result":{{"content":[{{"type":"text","text":"{ADDRESS} \ud83d"}}]}}}}"#
    );
    let edited = judge_text(&policy, Origin::Call(&call), &message)
        .edited
        .unwrap();
    assert!(edited.contains(r"[REDACTED:email] \ud83d"), "{edited}");
}

#[test]
fn a_message_of_no_known_call_is_redacted_as_any_entry_could_ask() {
    let log =
        json!({ "method": "notifications/message", "params": { "data": ADDRESS } }).to_string();
    let is_redacted = |keys| {
        judge_text(&entry(keys), Origin::Other, &log)
            .edited
            .is_some()
    };
    assert!(is_redacted(
        "when: { args.a: { eq: 1, optional: true } }, redact: [email]"
    ));
    assert!(!is_redacted(
        "when: { claims.patient: { eq: p-2 } }, redact: [email]"
    ));
}

#[test]
fn finds_looks_into_every_string_of_a_value() {
    let finds = |when, arguments: Value| truth(when, "", &arguments.to_string());
    let when = "args.body: { finds: [card, email] }";
    assert_eq!(finds(when, json!({ "body": "hello" })), Some(false));
    assert_eq!(finds(when, json!({})), None);
    for body in [
        json!(ADDRESS),
        json!(CARD),
        json!([{ "a": [ADDRESS] }]),
        json!({ ADDRESS: 1 }),
        json!("https://a.test/?q=canary%40example.com"),
    ] {
        assert_eq!(finds(when, json!({ "body": body })), Some(true), "{body}");
    }
    assert_eq!(
        finds("args: { finds: email }", json!({ "any": ADDRESS })),
        Some(true)
    );
    assert_eq!(finds("args: { finds: email }", json!({})), Some(false));
}

/// One more layer of encoding around `text`. Bits of `choice` pick the characters to escape.
fn encoded(text: &str, layer: u8, choice: u64) -> String {
    let escaped = |escape: &dyn Fn(u32) -> String| -> String {
        let letters = text.chars().zip((0..64).cycle());
        let is_escaped = |letter: char, bit: u32| {
            letter == '"' || letter == '\\' || (letter.is_ascii() && choice >> bit & 1 == 1)
        };
        letters
            .map(|(letter, bit)| {
                if is_escaped(letter, bit) {
                    escape(letter.into())
                } else {
                    letter.into()
                }
            })
            .collect()
    };
    match layer {
        0 => json!({ "key": [text] }).to_string(),
        1 => format!(
            r#"{{"key":"{}"}}"#,
            escaped(&|code| format!("\\u{code:04x}"))
        ),
        2 => format!(
            r#"cut short: {{"key":"{}"#,
            escaped(&|code| format!("\\u{code:04X}"))
        ),
        3 => format!("see /find?q={}", escaped(&|code| format!("%{code:02X}"))),
        _ => format!("<p> {} </p>", escaped(&|code| format!("&#{code};"))),
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_layers_of_encoding_hide_a_match(layers in prop::collection::vec((0..5u8, any::<u64>()), 0..4)) {
        let mut text = format!(" {ADDRESS} ");
        for (layer, choice) in layers {
            text = encoded(&text, layer, choice);
        }
        let policy = "redact: [{ name: whole, matches: 'canary[.]bird@example[.]com' }]";
        let redacted = redacted_text(policy, &text);
        prop_assert_eq!(redacted.matches("[REDACTED:whole]").count(), 1, "{}", text);
        prop_assert_eq!(redacted_text(policy, &redacted), redacted);
    }

    #[test]
    fn any_text_is_redacted_without_a_panic(text in r#"([\\%&;#ux@."{}\[\]:,0-9a-fé\n ]|a@b\.com){0,60}"#) {
        let redacted = redacted_text("redact: [email, secrets, url]", &format!("{text} {ADDRESS}"));
        prop_assert!(!redacted.contains(ADDRESS));
    }
}

#[test]
fn the_rest_of_a_redacted_string_keeps_its_spelling() {
    let policy = entry(r#"redact: [email, { name: 'a"b', matches: 'é\n🙂' }]"#);
    let call = summary(&policy, Target::Tool("t"), "{}");
    let message = |text: &str| format!(r#"{{"result":{{"text":"{text}"}}}}"#);
    let escapes = r#"\u00e9 é \ud83d\ude42 🙂 \ud83d \/ \\ \" \n"#;
    let sent = format!(r"{escapes} \u0061nn@example.co\u006d {escapes} \u00e9\n\ud83d\ude42");
    let expected = format!(r#"{escapes} [REDACTED:email] {escapes} [REDACTED:a\"b]"#);
    let judgement = judge_text(&policy, Origin::Call(&call), &message(&sent));
    assert_eq!(judgement.edited, Some(message(&expected)));
}

#[test]
fn finds_judges_each_of_several_nested_values_by_itself() {
    let padding = "x ".repeat(40);
    let nested = |outer: &str, inner: &str| {
        let data = json!({ "a": { "a": { "note": inner, "pad": padding }, "note": outer } });
        json!({ "structuredContent": data })
    };
    let policy = entry("require: { result..a: { all: { finds: email } } }");
    assert!(passed(&policy, &nested("none", ADDRESS)).is_some());
    assert!(passed(&policy, &nested(ADDRESS, "none")).is_none());
}
