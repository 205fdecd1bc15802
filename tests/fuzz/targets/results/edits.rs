//! Edits by path: whichever copy of a result passes, it lacks what the policy takes out.

use std::sync::LazyLock;

use mcp_pep_policy::final_result;
use mcp_pep_wire::json::{Depth, Document, Kind, Value, quoted};

use crate::fixture::Fixture;
use crate::judge::{parse, released};

const POLICY: &str = r#"
results:
  - name: edit
    tools: t
    remove: [result..ssn]
    mask: [result..email]
    max_items: { result.rows: 2 }
    keep: { result.patients: { item.id: { eq: p-1 } } }
    optional: true
    redact: [card]
labels:
  - { name: has-mail, tools: t, when: { result: { finds: email } } }
known:
  - { name: ids, tools: t, each: result.rows, values: [item.id] }
"#;

/// How many layers of JSON in strings are searched for what should be gone.
const LAYERS: usize = 2;

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| Fixture::new(POLICY));

pub fn check(input: &str) {
    let content = format!(r#""content":[{{"type":"text","text":{}}}]"#, quoted(input));
    check_message(&format!(r#"{{"result":{{{content}}}}}"#));
    if parse(input).is_none() {
        return;
    }
    check_message(input);
    check_message(&format!(r#"{{"result":{input}}}"#));
    check_message(&format!(r#"{{"error":{{"data":{input}}}}}"#));
    check_message(&format!(
        r#"{{"result":{{{content},"structuredContent":{input}}}}}"#
    ));
    // An error's text is edited even where its `structuredContent` has other paths.
    let other = r#""isError":true,"structuredContent":{"rows":[]}"#;
    check_message(&format!(r#"{{"result":{{{content},{other}}}}}"#));
    check_output_schema(input);
}

fn check_message(message: &str) {
    let Some(message) = released(&FIXTURE, message) else {
        return;
    };
    let Some(result) = final_result(message.root()) else {
        if message.root().get("result").is_none()
            && let Some(data) = message.root().at(&["error", "data"])
        {
            check_keys(data, LAYERS);
        }
        return;
    };
    if let Some(structured) = result.get("structuredContent") {
        check_copy(structured);
    }
    for list in ["content", "contents"] {
        for block in result.get(list).into_iter().flat_map(Value::elements) {
            if let Some(text) = block.get("text").and_then(Value::text)
                && let Some(copy) = parse(&text)
                && matches!(copy.root().kind(), Kind::Object | Kind::Array)
            {
                check_copy(copy.root());
            }
        }
    }
}

fn check_copy(copy: Value<'_>) {
    let elements = |key| copy.get(key).into_iter().flat_map(Value::elements);
    assert!(elements("rows").count() <= 2, "{}", copy.raw());
    for patient in elements("patients") {
        if let Some(id) = patient.get("id").and_then(Value::text) {
            assert_eq!(id, "p-1");
        }
    }
    check_keys(copy, LAYERS);
}

fn check_keys(value: Value<'_>, layers: usize) {
    for (key, member) in value.members() {
        assert!(!key.eq_ignore_ascii_case("ssn"), "{}", value.raw());
        if key.eq_ignore_ascii_case("email") {
            assert_ne!(member.kind(), Kind::Number);
            let text = member.text().unwrap_or_default();
            assert!(
                !text.contains(|letter: char| letter.is_ascii_digit()),
                "{text}"
            );
        }
        check_keys(member, layers);
    }
    for element in value.elements() {
        check_keys(element, layers);
    }
    if layers > 1
        && let Some(text) = value.text()
        && text.starts_with(['{', '['])
        && let Some(inner) = parse(&text)
    {
        check_keys(inner.root(), layers - 1);
    }
}

/// A loosened schema is JSON, and does not require the key that is removed.
fn check_output_schema(schema: &str) {
    let loosened = FIXTURE
        .policy
        .output_schema(&FIXTURE.context(), "t", schema);
    let loosened = loosened.as_deref().unwrap_or(schema);
    let document = Document::parse_response(loosened.as_bytes(), Depth::whole(Depth::MAX)).unwrap();
    let required = document.root().get("required");
    for name in required.into_iter().flat_map(Value::elements) {
        assert_ne!(name.text().as_deref(), Some("ssn"));
    }
}
