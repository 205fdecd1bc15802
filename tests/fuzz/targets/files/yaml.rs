//! The YAML tree, its single values, its errors, and the edit that `mcp-pep add` makes.

use std::time::Duration;

use mcp_pep_policy::claim_path;
use mcp_pep_policy::yaml::{Node, Problem, Source};
use mcp_pep_wire::json::{Depth, Document, Fault};

/// Aliases can make a small file very large, and checking all of that finds nothing new.
const MAX_JSON_BYTES: usize = 64 * 1024;

pub fn check(source: &Source) {
    let root = match source.parse() {
        Ok(root) => root,
        Err(problem) => return check_problem(&problem, source),
    };
    let json = root.to_json().unwrap();
    if json.len() > MAX_JSON_BYTES {
        return;
    }
    if let Err(error) = Document::parse(json.as_bytes(), Depth::whole(Depth::MAX)) {
        assert_eq!(error.fault, Fault::NulInKey, "{json}");
    }
    // YAML forbids some characters that JSON leaves unescaped, so this may fail to parse.
    if let Ok(again) = crate::source(&json).parse() {
        assert_eq!(again.to_json().unwrap(), json);
    }
    check_values(&root);
    check_new_entry(source);
}

/// An error can be shown, and names a line that the file has.
pub fn check_problem(problem: &Problem, source: &Source) {
    let shown = problem.to_string();
    let after_message = shown.strip_prefix(&problem.message).unwrap();
    let place = after_message.trim_start().strip_prefix("--> fuzz.yaml:");
    if let Some((line, _)) = place.and_then(|place| place.split_once(':')) {
        let line_count = source.text.split(['\n', '\r']).count();
        assert!((1..=line_count).contains(&line.parse().unwrap()), "{shown}");
    }
}

fn check_values(node: &Node<'_>) {
    let Ok(text) = node.text() else {
        for (_, value) in node.entries().unwrap_or_default() {
            check_values(value);
        }
        if node.is_list() {
            node.items().unwrap().iter().for_each(check_values);
        }
        return;
    };
    // Each refusal builds an error with its excerpt, which is slow, so words are not tried as numbers.
    if text.starts_with(|letter: char| !letter.is_alphabetic()) {
        check_quantity(node, text);
    }
    if let Ok(keys) = claim_path(node) {
        assert!(keys.iter().all(|key| text.contains(key.as_str())));
    }
}

fn check_quantity(node: &Node<'_>, text: &str) {
    let as_double = |text: &str| text.trim().replace('_', "").parse::<f64>().unwrap();
    if let Ok(number) = node.number() {
        assert_eq!(as_double(&number.to_string()), as_double(text));
        if let Ok(count) = node.count::<u64>() {
            assert_eq!(count as f64, as_double(text));
        }
    }
    if let Ok(duration) = node.duration() {
        assert!(!duration.is_zero() && duration <= Duration::from_secs(100 * 365 * 86_400));
        if let Some(hours) = text.strip_suffix('h') {
            assert!((duration.as_secs_f64() - as_double(hours) * 3600.0).abs() < 1e-3);
        }
    }
    if let Ok(size) = node.size() {
        assert!(size > 0);
        if let Some(kibibytes) = text.strip_suffix("KiB") {
            assert_eq!(size, (as_double(kibibytes) * 1024.0) as usize);
        }
    }
}

/// Adding an entry inserts text at one place, and changes nothing else.
fn check_new_entry(source: &Source) {
    let Ok(edited) = source.with_entry("servers", "added:\n  url: http://localhost/") else {
        return;
    };
    let pairs = source.text.bytes().zip(edited.bytes());
    let same_start = pairs.take_while(|(old, new)| old == new).count();
    assert!(edited.len() > source.text.len());
    assert!(
        edited
            .as_bytes()
            .ends_with(&source.text.as_bytes()[same_start..])
    );
}
