//! Server-sent events.

use bytes::Bytes;
use mcp_pep_wire::sse::{Event, Splitter};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{generate, oracle};

fn first(stream: &str) -> Event {
    oracle::split(stream.as_bytes(), &[usize::MAX]).remove(0)
}

#[test]
fn reads_data_and_ids() {
    for (stream, data, has_id) in [
        ("data: a\n\ndata: b\n\n", "a", false),
        (
            "id: 7\r\nretry: 5\r\ndata:a\r\n: note\r\ndata:  b\r\n\r\n",
            "a\n b",
            true,
        ),
        ("data: a\rdata\rdata: b\r\r", "a\n\nb", false),
        ("\u{feff}data: a\n\n", "a", false),
        ("id: 1\ndata:\n\n", "", true),
        ("id: 1\nid:\n\n", "", false),
        ("id: a\0\n\n", "", false),
        ("database: a\nidea: b\nData: c\n\n", "", false),
        ("data: unfinished", "unfinished", false),
    ] {
        let event = first(stream);
        assert_eq!(
            (&*event.data(), event.id().is_some()),
            (data.as_bytes(), has_id),
            "{stream:?}"
        );
    }
}

#[test]
fn holds_only_an_unfinished_event() {
    let mut splitter = Splitter::default();
    for (chunk, expected, buffered) in [
        (": alive\n", Some(": alive\n"), 0),
        ("data: a\r", None, 8),
        ("\n: inside\r\n", None, 19),
        // The event is whole at the CR, whether or not an LF follows.
        ("\r", Some("data: a\r\n: inside\r\n\r"), 0),
        ("\n", Some("\n"), 0),
    ] {
        let event = splitter.next(&mut Bytes::from(chunk));
        assert_eq!(
            (event.map(Event::into_bytes), splitter.buffered()),
            (expected.map(Bytes::from), buffered)
        );
    }
    assert_eq!(splitter.finish(), None);
}

#[test]
fn new_data_keeps_the_other_fields() {
    let event = first("id: 7\r\ndata: old\r\nretry: 5\r\ndata: er\r\n\r\n").with_data(b"{\n}");
    assert_eq!(event.into_bytes(), "id: 7\nretry: 5\ndata: {\ndata: }\n\n");
}

#[test]
fn an_ignored_line_does_not_become_data() {
    assert_eq!(
        first("data: a\n\u{feff}data: b\n\n")
            .with_data(b"c")
            .into_bytes(),
        "data: c\n\n"
    );
}

#[test]
fn every_kind_of_line_end_in_a_message_starts_a_data_line() {
    let expected = "event: message\ndata: [\ndata: 1,\ndata: 2\ndata: ]\n\n";
    assert_eq!(Event::message(b"[\r1,\r\n2\n]").into_bytes(), expected);
}

proptest! {
    #![proptest_config(generate::seeded(2000))]

    #[test]
    fn every_chunking_gives_the_same_events(
        pieces in vec(select(&["data: ", "data", "id:", ":", "x", " ", "\n", "\n", "\r", "\r\n", "\u{feff}"][..]), 0..24),
        sizes in generate::chunk_sizes(),
    ) {
        for sizes in [&sizes[..], &[], &[usize::MAX]] {
            oracle::check_sse(pieces.concat().as_bytes(), sizes);
        }
    }
}
