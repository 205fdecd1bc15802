//! The strict JSON parser.

use mcp_pep_wire::json::{Depth, Document, Excerpt, Fault, Kind, Value, quoted, scan_members};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::{generate, oracle, parse};

fn fault(text: &str, depth: Depth) -> Option<Fault> {
    Document::parse(text.as_bytes(), depth)
        .err()
        .map(|error| error.fault)
}

#[test]
fn refuses_what_parsers_disagree_on() {
    let syntax = [
        "",
        " ",
        "NaN",
        "-Infinity",
        "01",
        "+1",
        "1.",
        ".5",
        "1e",
        "-",
        "tru",
        "'a'",
        "[1,]",
        "[,1]",
        "[1 2]",
        "{,}",
        r#"{"a":1,}"#,
        "{a:1}",
        r#"{"a"}"#,
        "[/**/]",
        r#""\x41""#,
        r#""\u12""#,
        r#""\u+041""#,
        "\"a",
        "\u{feff}{}",
        "\u{a0}1",
        "[}",
    ];
    for text in syntax {
        let expected = if text == "01" {
            Fault::TrailingText
        } else {
            Fault::Syntax
        };
        assert_eq!(fault(text, Depth::whole(8)), Some(expected), "{text}");
    }
    for (text, expected) in [
        ("\"a\nb\"", Fault::ControlCharacter),
        ("{} {}", Fault::TrailingText),
        ("{}\0", Fault::TrailingText),
        (r#"{"a":1,"a":1}"#, Fault::DuplicateKey),
        (
            r#"[{"x":{"path":"/pub/a","p\u0061th":"/etc/x"}}]"#,
            Fault::DuplicateKey,
        ),
        (r#"{"a":{"b":1},"c":[2],"a":3}"#, Fault::DuplicateKey),
        (r#"{"name\u0000":1}"#, Fault::NulInKey),
        (r#""\ud800""#, Fault::LoneSurrogate),
        (r#""\udc00\ud800""#, Fault::LoneSurrogate),
        (r#"{"\ud800\u0041":1}"#, Fault::LoneSurrogate),
    ] {
        assert_eq!(fault(text, Depth::whole(8)), Some(expected), "{text}");
    }
    let error = Document::parse(b"[\"\xc0\xaf\"]", Depth::whole(8)).unwrap_err();
    assert_eq!(error.to_string(), "text that is not UTF-8 at byte 2");
}

#[test]
fn finds_a_repeated_key_among_few_or_many() {
    for count in 1..40 {
        let members: String = (0..count).map(|key| format!("\"k{key}\":0,")).collect();
        assert_eq!(
            fault(&format!("{{{members}\"k0\":0}}"), Depth::whole(8)),
            Some(Fault::DuplicateKey)
        );
        assert_eq!(
            fault(&format!("{{{members}\"K0\":0}}"), Depth::whole(8)),
            None
        );
    }
}

#[test]
fn finds_the_end_of_a_string_of_any_length() {
    for length in 0..340 {
        let run = "x".repeat(length);
        let tail = "é".repeat(70);
        assert!(oracle::check_json(format!(r#"["{run}","{run}\"{tail}"]"#).as_bytes()).is_some());
        assert_eq!(
            fault(&format!("\"{run}\u{1f}{tail}\""), Depth::whole(8)),
            Some(Fault::ControlCharacter)
        );
    }
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert_eq!(fault(&nested(128), Depth::whole(128)), None);
    assert_eq!(
        fault(&nested(129), Depth::whole(128)),
        Some(Fault::TooDeep(128))
    );
    assert_eq!(
        fault(
            &nested(500_000),
            Depth {
                limit: 128,
                indexed: 1
            }
        ),
        Some(Fault::TooDeep(128))
    );
}

#[test]
fn below_the_index_only_syntax_counts() {
    let depth = Depth {
        limit: 8,
        indexed: 1,
    };
    let text = r#"{"a":{"k":"\ud800","k":2},"b":7}"#;
    let document = Document::parse(text.as_bytes(), depth).unwrap();
    let inner = document.root().get("a").unwrap();
    assert_eq!((inner.kind(), inner.members().count()), (Kind::Object, 0));
    assert_eq!(document.root().get("b").unwrap().raw(), "7");
    assert_eq!(fault(r#"{"a":{"k":}}"#, depth), Some(Fault::Syntax));
    assert_eq!(
        fault(r#"{"a":{},"a":{}}"#, depth),
        Some(Fault::DuplicateKey)
    );
}

#[test]
fn values_keep_their_spelling() {
    let document =
        parse(r#" {"a":{"b":[18446744073709551617, 1.10, 1e400, "\u0041"]}}"#).into_owned();
    let list = document.root().at(&["a", "b"]).unwrap();
    let spelled: Vec<_> = list.elements().map(|item| item.raw()).collect();
    assert_eq!(
        spelled,
        ["18446744073709551617", "1.10", "1e400", r#""\u0041""#]
    );
    assert!(list.get("0").is_none() && document.root().elements().next().is_none());
}

proptest! {
    #![proptest_config(generate::seeded(1000))]

    #[test]
    fn reads_valid_json_as_serde_json_does(text in generate::json()) {
        prop_assert!(oracle::check_json(text.as_bytes()).is_some());
    }

    #[test]
    fn accepts_damaged_json_only_if_serde_json_does(
        text in generate::json(),
        place: Index,
        cut in 0..3_usize,
        patch in select(&["", "\"", "\\", ",", ":", "]", "}", "0", "-", ".", "e", "\n", "\0"][..]),
    ) {
        let mut bytes = text.into_bytes();
        let at = place.index(bytes.len());
        bytes.splice(at..(at + cut).min(bytes.len()), patch.bytes());
        oracle::check_json(&bytes);
    }

    #[test]
    fn a_scan_finds_the_members_and_the_damage_that_a_parse_finds(
        value in generate::json(),
        place: Index,
        cut in 0..2_usize,
        patch in select(&["", "", "", "\"", "\\", ",", ":", "}", "0", " "][..]),
    ) {
        let mut bytes = format!(r#"{{"a":{value}, "bc" : {value},"d":"\n"}}"#).into_bytes();
        let at = place.index(bytes.len());
        bytes.splice(at..at + cut, patch.bytes());
        let mut scanned = Vec::new();
        let scan = scan_members(&bytes, |key, value| scanned.push((format!("\"{key}\""), value.raw())));
        match Document::parse(&bytes, Depth::indexed(1)) {
            Ok(document) => {
                let pairs = document.root().pairs();
                let parsed: Vec<_> = pairs.map(|(key, value)| (key.raw().to_owned(), value.raw())).collect();
                prop_assert_eq!((scan, scanned), (Ok(()), parsed));
            }
            // A scan leaves these to whoever decodes the text.
            Err(error) if matches!(error.fault, Fault::DuplicateKey | Fault::LoneSurrogate | Fault::NulInKey) => {}
            Err(_) => prop_assert!(scan.is_err()),
        }
    }

    #[test]
    fn a_fault_is_found_anywhere_in_a_long_string(
        text in generate::long_string(),
        place: Index,
        fault in select(&["\"", "\\", "\n", "\0", "\\\t", "\\x", "\\ud83d"][..]),
    ) {
        prop_assert!(oracle::check_json(text.as_bytes()).is_some());
        let (before, after) = text.split_at(text.floor_char_boundary(place.index(text.len())));
        oracle::check_json([before, fault, after, &" ".repeat(64)].concat().as_bytes());
    }

    #[test]
    fn a_repeated_key_is_found_among_any_others(
        keys in proptest::collection::btree_set("[a-cé]{0,3}", 1..20),
        repeated: Index,
    ) {
        let members: Vec<_> = keys.iter().map(|key| format!("\"{key}\":{{\"{key}\":0}}")).collect();
        let fault = |text: String| Document::parse(text.as_bytes(), Depth::whole(4)).err().map(|error| error.fault);
        prop_assert_eq!(fault(format!("{{{}}}", members.join(","))), None);
        prop_assert_eq!(fault(format!("{{{},{}}}", members.join(","), repeated.get(&members))), Some(Fault::DuplicateKey));
    }

    #[test]
    fn quoting_reads_back(text in "[\\x00-\\x7fé😀]{0,40}") {
        prop_assert_eq!(serde_json::from_str::<String>(&quoted(&text)).unwrap(), text);
    }
}

/// Every value's kind and place, as far as the index goes.
fn outline(value: Value<'_>) -> Vec<(Kind, std::ops::Range<usize>)> {
    let inside = value
        .elements()
        .chain(value.members().map(|(_, member)| member));
    [(value.kind(), value.span())]
        .into_iter()
        .chain(inside.flat_map(outline))
        .collect()
}

#[test]
fn an_excerpt_never_changes_what_is_read() {
    let list = r#"[{"a":[{"b":1,"b":2}]},{"c":"\n"}]"#;
    let earlier = format!(r#"{{"list":{list}}}"#);
    let shallow = Depth {
        limit: 5,
        indexed: 3,
    };
    let known = Excerpt::of(
        &Document::parse_response(earlier.as_bytes(), shallow).unwrap(),
        &["list"],
    );
    assert_eq!(known.as_ref().map(Excerpt::text), Some(list));
    for text in [
        format!(r#"{{"id":123,"list":{list},"again":{list},"z":[0]}}"#),
        format!(r#"{{"list":{list},"list":{list}}}"#),
        format!(r#"{{"deeper":[{list}]}}"#),
        format!(r#"{{"list":{list}]}}"#),
        earlier.replace("\"c\"", "\"c\":1,\"c\""),
        list.to_owned(),
    ] {
        for depth in [
            shallow,
            Depth::whole(5),
            Depth {
                limit: 4,
                indexed: 3,
            },
        ] {
            let read = |known| {
                Document::parse_response_with(text.as_bytes(), depth, known)
                    .map(|read| outline(read.root()))
            };
            assert_eq!(read(known.as_ref()), read(None), "{text} {depth:?}");
        }
    }
}

#[test]
fn only_a_response_may_have_a_number_that_is_not_finite() {
    let depth = Depth::whole(8);
    for word in ["NaN", "Infinity", "-Infinity"] {
        let text = format!("[{word},1]");
        let document = Document::parse_response(text.as_bytes(), depth).unwrap();
        assert_eq!(document.root().elements().next().unwrap().raw(), word);
        assert_eq!(fault(&text, depth), Some(Fault::Syntax));
    }
    for text in ["[nan]", "[-NaN]", "[NaNa]", "[Inf]", "[+Infinity]"] {
        assert!(Document::parse_response(text.as_bytes(), depth).is_err());
    }
}
