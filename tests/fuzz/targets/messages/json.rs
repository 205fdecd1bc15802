//! The other readers and writers of JSON, each against the parser, which the target `json` checks.

use bytes::Bytes;
use mcp_pep_wire::is_invisible;
use mcp_pep_wire::json::{
    Document, Excerpt, Kind, Value, pretty, repair_encoding, scan_members, write_canonical,
};
use mcp_pep_wire::lines::Lines;
use serde_json::Value as Json;

use crate::{DEPTH, parse};

/// A stream has the same messages however it is chunked, and its encoding can always be repaired.
pub fn check_stream(stream: &[u8]) {
    let chunk_size = 1 + usize::from(stream.last().unwrap_or(&0) % 16);
    assert_eq!(messages(stream, chunk_size), messages(stream, usize::MAX));
    let repaired = repair_encoding(stream);
    let text = str::from_utf8(repaired.as_deref().unwrap_or(stream)).unwrap();
    assert!(!text.starts_with('\u{feff}'));
}

fn messages(stream: &[u8], chunk_size: usize) -> Vec<Bytes> {
    let mut lines = Lines::default();
    let mut found = Vec::new();
    for mut chunk in stream.chunks(chunk_size).map(Bytes::copy_from_slice) {
        found.extend(std::iter::from_fn(|| lines.next(&mut chunk)));
    }
    found.extend(lines.finish());
    found
}

pub fn check_document(document: &Document<'_>) {
    let root = document.root();
    let twice = format!("{0}\n{0}", document.text());
    assert_eq!(messages(twice.as_bytes(), usize::MAX), [root.raw(); 2]);
    check_spellings(root);
    check_scan(document);
    check_excerpt(document);
}

fn canonical(value: Value<'_>) -> String {
    let mut text = String::new();
    write_canonical(&mut text, value);
    text
}

/// Indenting changes no value, and all spellings of a value have one canonical text.
fn check_spellings(value: Value<'_>) {
    let indented = pretty(value);
    assert!(!indented.contains(|letter| letter != '\n' && is_invisible(letter)));
    assert_eq!(indented.parse::<Json>().ok(), value.raw().parse().ok());
    let text = canonical(value);
    assert_eq!(canonical(parse(&indented).root()), text);
    assert_eq!(canonical(parse(&text).root()), text);
}

fn check_scan(document: &Document<'_>) {
    let mut scanned = Vec::new();
    let outcome = scan_members(document.text().as_bytes(), |_, value| {
        scanned.push(value.span())
    });
    assert_eq!(outcome.is_ok(), document.root().kind() == Kind::Object);
    let parsed = document.root().members().map(|(_, value)| value.span());
    assert!(parsed.eq(scanned));
}

/// A text reads the same when the parser skips a part that it has met at another offset.
fn check_excerpt(document: &Document<'_>) {
    let mut members = document.root().members();
    let is_container = |value: &Value<'_>| matches!(value.kind(), Kind::Array | Kind::Object);
    let Some((key, _)) = members.find(|(_, value)| is_container(value)) else {
        return;
    };
    let excerpt = Excerpt::of(document, &[&key]).unwrap();
    let moved = format!("  {}", document.text());
    let skipping = Document::parse_response_with(moved.as_bytes(), DEPTH, Some(&excerpt)).unwrap();
    assert_eq!(canonical(skipping.root()), canonical(document.root()));
}
