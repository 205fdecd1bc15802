//! OAuth and SMART scopes.

use mcp_pep_policy::{Scope, ScopeError, ScopeSet};

use crate::support::{call, policy};

#[test]
fn a_broad_scope_covers_a_narrow_one() {
    for (granted, needed, expected) in [
        ("patient/Observation.cruds", "patient/Observation.rs", true),
        ("patient/Observation.r", "patient/Observation.rs", false),
        (
            "patient/Observation.r patient/*.s",
            "patient/Observation.rs",
            true,
        ),
        ("patient/Observation.cud", "patient/Observation.r", false),
        ("patient/Observation.rs", "patient/*.r", false),
        ("patient/Patient.r", "patient/Observation.r", false),
        ("patient/Observation.read", "patient/Observation.rs", true),
        ("patient/Observation.read", "patient/Observation.d", false),
        ("patient/Observation.write", "patient/Observation.cud", true),
        ("patient/Observation.write", "patient/Observation.r", false),
        ("user/*.*", "user/Device.cruds", true),
        ("user/Device.rs", "user/Device.read", true),
        ("user/*.*", "patient/Device.r", false),
        ("system/*.*", "user/Device.r", false),
        (
            "user/Device.sr user/Device.rr user/device.r user/Device.r?",
            "user/Device.r",
            false,
        ),
        ("user/Device.r?a=1", "user/Device.r", false),
        ("user/Device.r", "user/Device.r?a=1", true),
        (
            "user/Device.r?a=1",
            "user/Device.r?b=http://x.test/y|z&a=1",
            true,
        ),
        ("user/Device.r?a=1&b=2", "user/Device.r?a=1", false),
        ("user/Device.r?a=1", "user/Device.r?a=12", false),
        (
            "http://smarthealthit.org/fhir/scopes/user/Device.r",
            "user/Device.r",
            true,
        ),
        ("launch/patient", "launch/patient", true),
        (
            "patients:write patients:* * Patients:read",
            "patients:read",
            false,
        ),
    ] {
        let grants: ScopeSet = granted.split(' ').collect();
        assert_eq!(
            grants.covers(&Scope::parse(needed).unwrap()),
            expected,
            "{granted} for {needed}"
        );
    }
}

#[test]
fn a_policy_cannot_name_a_malformed_scope() {
    for text in ["", "a b", "a\"", "a\\", "é"] {
        assert_eq!(Scope::parse(text), Err(ScopeError::Characters), "{text}");
    }
    for text in [
        "patient/Observation",
        "patient/Observation.",
        "patient/observation.r",
        "user/A.sr",
        "system/A.r?a",
    ] {
        assert_eq!(Scope::parse(text), Err(ScopeError::Smart), "{text}");
    }
    assert!(Scope::parse("user/profile").is_ok());
}

#[test]
fn implications_chain_one_way_and_may_loop() {
    let policy = policy(
        "scope_implies: { write: [read, editor], editor: write, admin: write, read: 'user/*.rs', user/Group.u: admin }
rules: [{ name: a, effect: allow, tools: t, scopes: [write, user/Device.r] }]",
    );
    for (granted, allowed) in [
        ("admin", true),
        ("editor", true),
        ("user/*.write", true),
        ("read", false),
    ] {
        let expected = if allowed {
            "allowed by a"
        } else {
            "needs write user/Device.r"
        };
        assert_eq!(
            call(&policy, &format!(r#""scope":"{granted}""#), "{}"),
            expected,
            "{granted}"
        );
    }
}
