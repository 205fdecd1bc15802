//! Inputs for the property tests, the same on every run.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub(crate) fn chunk_sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![3 => 0..12_usize, 1 => 60..200_usize], 0..5)
}

/// A string that spans several of the scanners' blocks, with escapes and their runs at any place.
pub(crate) fn long_string() -> impl Strategy<Value = String> {
    const ESCAPES: &[&str] = &[
        r"\\", r#"\""#, r"\n", r"\r", r"\t", r"\/", r"\u00e9", "n", "é", ":{[",
    ];
    let run = (
        select(&[0, 0, 1, 2, 61, 62, 63, 64, 130][..]),
        select(ESCAPES),
        select(&[1, 1, 2, 3, 40][..]),
    );
    vec(run, 0..8).prop_map(|runs| {
        let runs = runs
            .into_iter()
            .map(|(plain, escape, times)| "x".repeat(plain) + &escape.repeat(times));
        format!("\"{}\"", runs.collect::<String>())
    })
}

fn space() -> impl Strategy<Value = &'static str> {
    select(&["", "", " ", "\r\n\t"][..])
}

pub(crate) fn array(items: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    vec((space(), items, space()), 0..5).prop_map(|items| {
        let items: Vec<_> = items
            .into_iter()
            .map(|(left, item, right)| [left, &item, right].concat())
            .collect();
        format!("[{}]", items.join(","))
    })
}

/// An object with distinct keys, some of them spelled with escapes.
fn object(
    keys: &'static [&'static str],
    values: impl Strategy<Value = String>,
) -> impl Strategy<Value = String> {
    btree_map(select(keys), (any::<u8>(), space(), values), 0..4).prop_flat_map(|members| {
        let member = |(key, (style, space, value)): (&str, (u8, &str, String))| {
            let escaped = key
                .chars()
                .map(|letter| format!("\\u{:04x}", u32::from(letter)))
                .collect();
            format!(
                "\"{}\"{space}:{space}{value}",
                if style < 32 { escaped } else { key.to_owned() }
            )
        };
        let members: Vec<_> = members.into_iter().map(member).collect();
        Just(members)
            .prop_shuffle()
            .prop_map(|members| format!("{{{}}}", members.join(",")))
    })
}

/// Valid JSON, rich in the keys that the skimmer looks for.
pub(crate) fn json() -> BoxedStrategy<String> {
    const KEYS: &[&str] = &[
        "isError",
        "code",
        "tools",
        "resourceTemplates",
        "cacheScope",
        "requestState",
        "inputRequests",
        "uri",
        "taskId",
        "result",
        "é",
        "",
    ];
    const SCALARS: &[&str] = &[
        "true",
        "false",
        "null",
        "0",
        "-32601",
        "1.10",
        "2E+3",
        "18446744073709551617",
    ];
    const PIECES: &[&str] = &[
        "a",
        "é",
        r"\\",
        r#"\""#,
        r"\n",
        r"\ud83d\ude00",
        "tools",
        ":",
        "{",
        "]",
        ",",
    ];
    let text = (
        vec(select(PIECES), 0..4),
        select(&[0, 0, 0, 7, 130, 260][..]),
    )
        .prop_map(|(pieces, run)| format!("\"{}{}\"", "x".repeat(run), pieces.concat()));
    prop_oneof![3 => select(SCALARS).prop_map(String::from), 2 => text, 1 => long_string()]
        .prop_recursive(4, 24, 4, |inner| {
            prop_oneof![array(inner.clone()), object(KEYS, inner)]
        })
        .boxed()
}

pub(crate) fn answer() -> impl Strategy<Value = String> {
    object(&["result", "error", "params", "id"], json())
}
