//! Counting calls, refusals and latency over time.

use jiff::SignedDuration;
use mcp_pep_audit::activity::{Activity, ActivityReport, Counts};

use crate::support::TestEnv;
use crate::timed_lines::{append, at, line};

const ALLOWED: &str = r#""server":"s","user":"ann","agent":"bot","tool":"pay""#;

fn three_minutes() -> Activity {
    Activity::new(SignedDuration::from_mins(1), 3)
}

fn report_at(activity: &mut Activity, env: &TestEnv, second: i64) -> ActivityReport {
    activity.refresh(&env.reader(), at(second)).unwrap();
    while !activity.read(1).unwrap() {}
    activity.report(2)
}

fn calls_by_interval(report: &ActivityReport) -> Vec<u64> {
    let intervals = report.intervals.iter();
    intervals.map(|(_, figures)| figures.counts.calls).collect()
}

#[test]
fn summed_refusals_count_and_held_calls_are_not_refusals() {
    let env = TestEnv::new();
    let lines = [
        line(0, "decision", ALLOWED),
        line(1, "outcome", r#""outcome":"tool_error","duration_us":1000"#),
        line(2, "outcome", r#""outcome":"closed","duration_us":90000000"#),
        line(3, "decision", r#""user":"ben","reason":"approval_pending""#),
        line(
            60,
            "decision",
            &format!(r#"{ALLOWED},"reason":"policy_denied""#),
        ),
        line(
            61,
            "summary",
            &format!(r#"{ALLOWED},"unrecorded":{{"policy_denied":64953}}"#),
        ),
        line(
            62,
            "summary",
            r#""unrecorded":{"expired":4,"missing_from_stdout":900}"#,
        ),
    ];
    append(&env, "a", 1, &lines.concat());
    let report = report_at(&mut three_minutes(), &env, 130);

    assert_eq!(calls_by_interval(&report), [2, 64_958, 0]);
    assert_eq!(report.total.counts.refused, 64_958);
    assert_eq!(report.total.failed, 1);
    let slowest = report.total.latency.percentile(100).unwrap();
    assert!((950..1050).contains(&slowest.as_micros()), "{slowest:?}");
    let counts = |calls, refused| Counts { calls, refused };
    assert_eq!(
        report.agents.names,
        [
            ("bot".into(), counts(64_955, 64_954)),
            ("ben".into(), counts(1, 0))
        ]
    );
    assert_eq!(report.tools.names[0].1, counts(64_955, 64_954));
}

#[test]
fn each_record_counts_once_while_the_trail_grows_and_time_passes() {
    let env = TestEnv::new();
    let mut activity = three_minutes();
    let many = |second| line(second, "decision", ALLOWED).repeat(1000);
    append(&env, "a", 1, &(many(-1) + &many(0)));
    let late_line = line(120, "decision", ALLOWED);
    let (first_half, second_half) = late_line.split_at(70);
    append(&env, "a", 2, &(many(60) + first_half));
    append(&env, "b", 1, &many(61));

    activity.refresh(&env.reader(), at(120)).unwrap();
    assert!(!activity.read(1).unwrap());
    assert!((1..50).contains(&activity.report(2).percent_read));
    let report = report_at(&mut activity, &env, 120);
    assert_eq!(calls_by_interval(&report), [1000, 2000, 0]);
    assert_eq!(report.percent_read, 100);

    append(&env, "a", 2, &(second_half.to_owned() + &many(180)));
    let report = report_at(&mut activity, &env, 180);
    assert_eq!(calls_by_interval(&report), [2000, 1, 1000]);
}

#[test]
fn percentiles_are_within_five_percent() {
    let env = TestEnv::new();
    let outcome = |ms| format!(r#""outcome":"result","duration_us":{ms}000"#);
    let lines = (1..=1000).map(|ms| line(0, "outcome", &outcome(ms)));
    append(&env, "a", 1, &lines.collect::<String>());
    let report = report_at(&mut three_minutes(), &env, 0);
    for percent in [1, 50, 95, 100] {
        let found = report.total.latency.percentile(percent).unwrap();
        let ratio = found.as_secs_f64() / (percent as f64 / 100.0);
        assert!((0.95..1.05).contains(&ratio), "{percent}: {found:?}");
    }
    assert_eq!(report.intervals[0].1.latency.percentile(50), None);
}

#[test]
fn invented_names_cannot_push_out_a_busy_tool() {
    let env = TestEnv::new();
    append(&env, "a", 1, &line(0, "decision", ALLOWED).repeat(3));
    let invented = |number| {
        line(
            0,
            "decision",
            &format!(r#""server":"s","tool":"t{number}""#),
        )
    };
    append(&env, "a", 1, &(0..3000).map(invented).collect::<String>());
    let report = report_at(&mut three_minutes(), &env, 0);
    assert_eq!(report.total.counts.calls, 3003);
    assert_eq!(report.tools.names[0].0.tool, "pay");
    assert!(report.agents.is_exact && !report.tools.is_exact);
}
