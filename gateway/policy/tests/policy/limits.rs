//! Rate limits as a policy states them.

use std::time::Duration;

use mcp_pep_policy::{Policy, Target, Uri};

use crate::support::{caller, context, load_error, policy};

fn text(settings: &str) -> String {
    format!("rate_limits: [{{ name: l, {settings} }}]")
}

fn limited(settings: &str) -> Policy {
    policy(&text(settings))
}

#[test]
fn a_rate_gives_an_interval_and_a_burst() {
    for (settings, milliseconds, burst) in [
        ("rate: 600/min", 100, 600),
        ("rate: 10/s, burst: 3", 100, 3),
        ("rate: 1_000 / 5m", 300, 1000),
        ("rate: 1/day", 86_400_000, 1),
    ] {
        let policy = limited(settings);
        let limit = &policy.rate_limits()[0];
        assert_eq!(
            (limit.interval, limit.burst.get()),
            (Duration::from_millis(milliseconds), burst)
        );
    }
}

#[test]
fn a_key_has_the_issuer_and_each_part_of_per() {
    let caller = caller(r#""azp":"c","act":{"sub":"bot"},"org":{"id":1.50},"teams":["a"]"#);
    for (per, expected) in [
        ("", Ok("https://issuer.test bot u")),
        ("per: []", Ok("")),
        ("per: tool", Ok("pay")),
        ("per: [client, tool]", Ok("https://issuer.test c pay")),
        ("per: claims.org.id", Ok("https://issuer.test 1.5")),
        ("per: [user, claims.tenant]", Err("claims.tenant")),
        ("per: claims.teams", Err("claims.teams")),
        ("per: caller.workload", Err("caller.workload")),
    ] {
        let policy = limited(&format!("rate: 1/s, {per}"));
        let mut parts = Vec::new();
        let key =
            policy.rate_limits()[0]
                .per
                .key(&context(&caller), Some(Target::Tool("Pay")), |part| {
                    parts.push(part.to_owned())
                });
        assert_eq!(
            key.map(|()| parts.join(" ")).map_err(|path| path.as_str()),
            expected.map(String::from),
            "{per}"
        );
    }
}

#[test]
fn targets_narrow_a_limit_in_any_spelling() {
    let all = limited("rate: 1/s");
    let some = limited("rate: 1/s, tools: 'pay_*', resources: 'a://b'");
    let uri = Uri::parse("a://B/?x").unwrap();
    for (target, counted) in [
        (Some(Target::Tool("PAY_now")), true),
        (Some(Target::Resource(&uri)), true),
        (Some(Target::Prompt("pay_now")), false),
        (Some(Target::Tool("read")), false),
        (None, false),
    ] {
        assert_eq!(some.rate_limits()[0].counts(target), counted, "{target:?}");
        assert!(all.rate_limits()[0].counts(target));
    }
}

#[test]
fn a_limit_that_cannot_work_is_an_error() {
    let bad_key = "a key is `agent`, `user`, `client`, `tool` or one claim, as in `claims.tenant`";
    for (settings, expected) in [
        ("rate: 0/s", "expected a number of calls in a time"),
        ("rate: 10", "expected a number of calls in a time"),
        ("rate: 1/0s", "expected a number of calls in a time"),
        ("rate: 1/s, burst: 0", "expected a whole number above zero"),
        (
            "rate: 1/w, burst: 4000000000",
            "at this rate, a bucket would take more than ten years to fill",
        ),
        ("rate: 1/s, per: users", "unknown key `users`"),
        ("rate: 1/s, per: args.id", bad_key),
        ("rate: 1/s, per: caller.roles", bad_key),
        ("rate: 1/s, tools: []", "this list is empty"),
    ] {
        assert_eq!(load_error(&text(settings)), expected, "{settings}");
    }
}
