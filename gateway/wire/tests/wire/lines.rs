//! Cutting a stream into line-delimited messages.

use bytes::Bytes;
use mcp_pep_wire::lines::Lines;

#[test]
fn messages_are_the_same_in_any_chunks() {
    let messages = [
        r#"{"a":"}\"{\\"}"#,
        "{\n  \"b\": [\n1]\n}",
        "not json",
        r#"{"last":1}"#,
    ];
    let stream = format!("\n{}", messages.join("\r\n \n"));
    for size in 1..=stream.len() {
        let mut lines = Lines::default();
        let mut found = Vec::new();
        for mut chunk in stream.as_bytes().chunks(size).map(Bytes::copy_from_slice) {
            found.extend(std::iter::from_fn(|| lines.next(&mut chunk)));
        }
        assert_eq!(lines.buffered(), r#"{"last":1}"#.len());
        found.extend(lines.finish());
        assert_eq!(found, messages, "in chunks of {size}");
    }
}
