//! Reading a trail backwards, and finding the outcomes of what was read.

use std::ops::ControlFlow;

use mcp_pep_audit::reader::{CallEnd, Cursor, Period, Position, Prefilter, Stop, TrailError};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::TestEnv;
use crate::timed_lines::{append, at, line};

fn call(second: i64, record_type: &str, call_id: &str, padding: usize) -> String {
    let padding = "-".repeat(padding);
    let members = format!(r#""call_id":"{call_id}","detail":"{padding}""#);
    line(second, record_type, &members)
}

/// Reads in pages of `page_size` records or one block, each from the last one's cursor as text.
fn read_in_pages(
    env: &TestEnv,
    period: &Period,
    needle: &str,
    page_size: usize,
) -> Vec<(String, Position)> {
    let mut found = Vec::new();
    let mut cursor = None;
    loop {
        let mut prefilter = Prefilter::of_types(&["decision"]);
        prefilter.require(needle);
        let reader = env.reader();
        let mut reading = reader.newest_first(period.clone(), prefilter, cursor.as_ref());
        let page_end = found.len() + page_size;
        // A page that found nothing goes on, since opening its chains may have used up its bytes.
        while found.len() + page_size == page_end {
            let stop = reading.read(1, |record, position| {
                if found.len() == page_end {
                    return ControlFlow::Break(());
                }
                found.push((record.text("call_id").unwrap().into_owned(), position));
                ControlFlow::Continue(())
            });
            if stop.unwrap() == Stop::Finished {
                assert_eq!(reading.cursor(), None);
                return found;
            }
        }
        cursor = Cursor::parse(&reading.cursor().unwrap().to_string());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn pages_hold_each_record_of_the_period_once_and_newest_first(
        records in prop::collection::vec(
            (0..3_usize, prop::sample::select(vec![0, 0, 300, 9000, 20_000, 70_000]), any::<bool>()),
            1..60,
        ),
        since in prop::option::of(0..30_i64),
        until in prop::option::of(10..70_i64),
        needle in prop::sample::select(vec!["", "wANTED"]),
        page_size in 1..20_usize,
    ) {
        let env = TestEnv::new();
        let mut expected = Vec::new();
        for (second, (chain, padding, is_wanted)) in (0..).zip(records) {
            let call_id = format!("{}{second}", if is_wanted { "Wanted" } else { "other" });
            let text = call(second, "decision", &call_id, padding) + &call(second, "outcome", &call_id, 0);
            append(&env, ["a", "b", "c"][chain], second as usize / 25, &text);
            let is_in_period = since.is_none_or(|since| second >= since)
                && until.is_none_or(|until| second < until);
            if is_in_period && (is_wanted || needle.is_empty()) {
                expected.insert(0, call_id);
            }
        }
        append(&env, "a", 0, r#"{"v":1,"seq":9,"time":"2027-01-15T08:00:00.000Z","type":"decision","#);

        let period = Period::new(since.map(at), until.map(at));
        let found = read_in_pages(&env, &period, needle, page_size);
        let found: Vec<_> = found.into_iter().map(|(call_id, _)| call_id).collect();
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn the_end_of_a_period_is_found_without_reading_up_to_it() {
    let env = TestEnv::new();
    let lines = (0..4000).map(|second| call(second, "decision", &second.to_string(), 500));
    append(&env, "a", 1, &lines.collect::<String>());
    let period = Period::new(None, Some(at(1000)));
    let mut reading = env
        .reader()
        .newest_first(period, Prefilter::default(), None);
    let stop = reading.read(1, |record, _| {
        assert_eq!(record.text("call_id").unwrap(), "999");
        ControlFlow::Break(())
    });
    assert_eq!(stop.unwrap(), Stop::Declined);
    assert_eq!(reading.time_reached().unwrap(), format!("{:.3}", at(999)));
}

#[test]
fn a_cursor_that_fits_no_file_finds_nothing() {
    let env = TestEnv::new();
    append(&env, "a", 2, &call(0, "decision", "only", 0));
    assert_eq!(Cursor::parse("a.2"), None);
    for text in ["a.1.50", "b.2.50", "a.2.0", "a.2.7"] {
        let cursor = Cursor::parse(text).unwrap();
        let reader = env.reader();
        let mut reading =
            reader.newest_first(Period::default(), Prefilter::default(), Some(&cursor));
        let stop = reading.read(1 << 20, |_, _| ControlFlow::Break(()));
        assert_eq!(stop.unwrap(), Stop::Finished, "{text}");
    }
}

#[test]
fn a_newer_format_is_an_error() {
    let env = TestEnv::new();
    append(&env, "a", 1, "{\"v\":2}\n");
    let reader = env.reader();
    let mut reading = reader.newest_first(Period::default(), Prefilter::default(), None);
    let stop = reading.read(1 << 20, |_, _| ControlFlow::Continue(()));
    assert!(matches!(stop, Err(TrailError::Format(_, 2))));
}

#[test]
fn a_call_that_never_ends_does_not_hold_up_the_search_for_the_others() {
    let env = TestEnv::new();
    let filler = call(1, "other", "filler", 1000).repeat(500);
    append(&env, "a", 1, &call(0, "decision", "endless", 0));
    append(&env, "a", 1, &(call(0, "decision", "slow", 0) + &filler));
    append(&env, "a", 2, &(filler + &call(2, "outcome", "slow", 0)));
    append(&env, "a", 2, &call(3, "decision", "quick", 0));
    append(&env, "a", 2, &call(3, "outcome", "quick", 0));
    let calls = read_in_pages(&env, &Period::default(), "", 10);

    let ends_within = |bytes| {
        let calls = calls.iter().map(|(id, position)| (id.as_str(), position));
        let mut search = env.reader().find_outcomes(calls);
        let is_finished = search.read(bytes).unwrap();
        let ends = search.into_ends().into_iter().map(|end| match end {
            CallEnd::Recorded(record) => record.text("call_id").unwrap().into_owned(),
            CallEnd::NotRecorded => "none".into(),
            CallEnd::Unknown => "unknown".into(),
        });
        (ends.collect::<Vec<_>>().join(" "), is_finished)
    };
    assert_eq!(
        ends_within(200_000),
        ("quick unknown unknown".into(), false)
    );
    assert_eq!(ends_within(4 << 20), ("quick slow none".into(), true));
}
