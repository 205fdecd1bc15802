//! Second readings of JSON and SSE, and the checks that the crate matches them. The fuzz targets
//! include this file too.

use bytes::Bytes;
use mcp_pep_wire::RELATED_TASK;
use mcp_pep_wire::answer::lookalike;
use mcp_pep_wire::json::{Depth, Document, Fault, Kind, Value};
use mcp_pep_wire::skim::{ResponseKind, Skimmer};
use mcp_pep_wire::sse::{Event, Splitter};
use serde_json::Value as Json;

/// Parses `bytes` both ways. The strict reader may refuse more, but only for its stated reasons.
pub(crate) fn check_json(bytes: &[u8]) -> Option<(Document<'_>, Json)> {
    match (
        Document::parse(bytes, Depth::whole(64)),
        serde_json::from_slice::<Json>(bytes),
    ) {
        (Ok(ours), Ok(theirs)) => {
            assert_same(ours.root(), &theirs);
            return Some((ours, theirs));
        }
        (Ok(_), Err(error)) => assert!(
            error.to_string().starts_with("number out of range"),
            "{error}"
        ),
        (Err(error), Ok(_)) => {
            assert!(
                matches!(
                    error.fault,
                    Fault::DuplicateKey | Fault::NulInKey | Fault::TooDeep(_)
                ),
                "{error}"
            );
        }
        (Err(error), Err(_)) => assert!(error.offset <= bytes.len()),
    }
    None
}

fn assert_same(ours: Value<'_>, theirs: &Json) {
    assert_eq!(&serde_json::from_str::<Json>(ours.raw()).unwrap(), theirs);
    assert_eq!(ours.text().as_deref(), theirs.as_str());
    let kind = match theirs {
        Json::Null => Kind::Null,
        Json::Bool(_) => Kind::Bool,
        Json::Number(_) => Kind::Number,
        Json::String(_) => Kind::String,
        Json::Array(items) => {
            assert_eq!(ours.elements().count(), items.len());
            for (ours, theirs) in ours.elements().zip(items) {
                assert_same(ours, theirs);
            }
            Kind::Array
        }
        Json::Object(members) => {
            assert_eq!(ours.members().count(), members.len());
            for (key, theirs) in members {
                assert_same(ours.get(key).unwrap(), theirs);
            }
            Kind::Object
        }
    };
    assert_eq!(ours.kind(), kind);
}

/// `bytes` in pieces of these sizes, over and over. A size of zero makes an empty piece.
fn chunks<'a>(mut bytes: &'a [u8], sizes: &[usize]) -> Vec<&'a [u8]> {
    let mut pieces = Vec::new();
    for size in sizes.iter().chain(&[1]).cycle() {
        if bytes.is_empty() {
            break;
        }
        let piece;
        (piece, bytes) = bytes.split_at(bytes.len().min(*size));
        pieces.push(piece);
    }
    pieces
}

pub(crate) fn check_skim_chunking(bytes: &[u8], sizes: &[usize]) {
    let mut skimmer = Skimmer::default();
    for chunk in chunks(bytes, sizes) {
        skimmer.feed(chunk);
    }
    let mut at_once = Skimmer::default();
    at_once.feed(bytes);
    assert_eq!(skimmer.summary(), at_once.summary());
    assert_eq!(skimmer.id_offset(), at_once.id_offset());
    assert_eq!(skimmer.first_detail(), at_once.first_detail());
}

pub(crate) fn check_skim(root: Value<'_>, message: &Json) {
    // Only the digits before a fraction or an exponent count, and they saturate.
    let code = root
        .at(&["error", "code"])
        .filter(|code| code.kind() == Kind::Number)
        .map_or(0, |code| {
            code.raw()
                .split(['.', 'e', 'E'])
                .next()
                .unwrap()
                .parse::<f64>()
                .unwrap() as i32
        });
    let response_kind = match message.get("result") {
        _ if message["error"].is_object() => Some(ResponseKind::Error(code)),
        Some(result) if result["isError"] == true => Some(ResponseKind::ToolError),
        result => result.map(|_| ResponseKind::Result),
    };
    let has =
        |holder: &str, keys: &[&str]| keys.iter().any(|key| message[holder].get(key).is_some());
    let names_task = |holder: &str| message[holder]["_meta"].get(RELATED_TASK).is_some();
    let has_list = message.is_array()
        || has(
            "result",
            &[
                "tools",
                "prompts",
                "resources",
                "resourceTemplates",
                "tasks",
                "skills",
                "skill",
            ],
        );
    let has_result_details = has(
        "result",
        &[
            "task",
            "taskId",
            "cacheScope",
            "requestState",
            "inputRequests",
        ],
    ) || names_task("result");
    let has_params_details = has(
        "params",
        &["uri", "taskId", "inputRequests", "notifications"],
    ) || names_task("params");

    let text = root.raw();
    let mut skimmer = Skimmer::default();
    skimmer.feed(text.as_bytes());
    let summary = skimmer.summary();
    assert_eq!(summary.response_kind, response_kind);
    if !message.is_object() {
        return assert_eq!(summary.has_list, has_list);
    }
    assert_eq!(
        summary.has_details,
        has_result_details || has_params_details
    );
    match lookalike(root) {
        // An error's code matters only where every message is parsed.
        Some("code") => {}
        Some(_) => assert!(summary.has_list || summary.has_details),
        // A very long key is reported as well.
        None if text.len() > 200 => assert!(summary.has_list || !has_list),
        None => assert_eq!(summary.has_list, has_list),
    }
    let value_at = |offset: usize| {
        serde_json::Deserializer::from_str(text.get(offset..).unwrap())
            .into_iter::<Json>()
            .next()
    };
    assert_eq!(skimmer.id_offset().is_some(), message.get("id").is_some());
    if let Some(offset) = skimmer.id_offset() {
        assert_eq!(value_at(offset).unwrap().unwrap(), message["id"]);
    }
    assert_eq!(skimmer.first_detail().is_some(), has_result_details);
    if let Some(detail) = skimmer.first_detail() {
        let rest: Json =
            serde_json::from_str(&(detail.opening() + text.get(detail.offset..).unwrap())).unwrap();
        for path in ["/result/task", "/result/taskId", "/result/cacheScope"] {
            assert_eq!(rest.pointer(path), message.pointer(path));
        }
    }
}

/// The fields of each event that has any, read by the steps of the HTML standard.
fn plain_events(stream: &[u8]) -> Vec<Vec<(String, String)>> {
    let text: String = stream.iter().copied().map(char::from).collect();
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut events = vec![Vec::new()];
    for line in text.split('\n') {
        let (name, value) = line.split_once(':').unwrap_or((line, ""));
        if line.is_empty() {
            events.push(Vec::new());
        } else if !name.is_empty() {
            events
                .last_mut()
                .unwrap()
                .push((name.into(), value.strip_prefix(' ').unwrap_or(value).into()));
        }
    }
    events.retain(|fields| !fields.is_empty());
    events
}

/// An event's data and its other fields, with any byte order mark at its start ignored.
fn plain_event(event: &Event) -> (Vec<u8>, Vec<(String, String)>) {
    let bytes = event.clone().into_bytes();
    let events = plain_events(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes));
    assert!(events.len() <= 1, "two events in {bytes:?}");
    let (data, others): (Vec<_>, _) = events
        .into_iter()
        .flatten()
        .partition(|(name, _)| name == "data");
    let data = data
        .into_iter()
        .map(|(_, value)| value)
        .collect::<Vec<_>>()
        .join("\n");
    (data.chars().map(|letter| letter as u8).collect(), others)
}

pub(crate) fn split(stream: &[u8], sizes: &[usize]) -> Vec<Event> {
    let mut splitter = Splitter::default();
    let mut events = Vec::new();
    for chunk in chunks(stream, sizes) {
        let mut chunk = Bytes::copy_from_slice(chunk);
        events.extend(std::iter::from_fn(|| splitter.next(&mut chunk)));
        assert!(chunk.is_empty());
    }
    events.extend(splitter.finish());
    assert_eq!(splitter.buffered(), 0);
    events
}

/// However `stream` is chunked, no byte changes and the events are those that a client would see.
pub(crate) fn check_sse(stream: &[u8], sizes: &[usize]) {
    let events = split(stream, sizes);
    let pieces: Vec<_> = events.iter().cloned().map(Event::into_bytes).collect();
    assert_eq!(pieces.concat(), stream);
    let one_by_one: Vec<_> = pieces
        .iter()
        .flat_map(|piece| plain_events(piece))
        .collect();
    assert_eq!(one_by_one, plain_events(stream));
    for event in &events {
        let (data, mut others) = plain_event(event);
        assert_eq!(event.data(), data);
        let id = others
            .iter()
            .rfind(|(name, value)| name == "id" && !value.contains('\0'));
        assert_eq!(
            event.id().is_some(),
            id.is_some_and(|(_, id)| !id.is_empty())
        );

        // New data, whatever its line ends, adds no field and loses none.
        let rewritten = event.with_data(b"a\rid: 1\r\n\r\n b\n");
        let mut fields = plain_events(&rewritten.clone().into_bytes()).concat();
        fields.retain(|(name, _)| name != "data");
        others.retain(|(name, _)| !name.starts_with("\u{ef}\u{bb}\u{bf}"));
        assert_eq!(fields, others);
        assert_eq!(&*rewritten.data(), b"a\nid: 1\n\n b\n");
    }
}
