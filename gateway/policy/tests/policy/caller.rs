//! Reading a caller from a token's claims.

use mcp_pep_policy::yaml::Source;
use mcp_pep_policy::{BadClaims, Caller, ClaimNames, claim_path};

use crate::support::{caller, json};

#[test]
fn the_agent_is_the_actor_or_else_the_client() {
    for (claims, client, agent) in [
        ("", None, None),
        (r#""azp":"b","client_id":"a""#, Some("a"), Some("a")),
        (
            r#""client_id":"","azp":null,"cid":"c""#,
            Some("c"),
            Some("c"),
        ),
        (r#""appid":"d","act":{"sub":"bot"}"#, Some("d"), Some("bot")),
    ] {
        let caller = caller(claims);
        assert_eq!(
            (caller.client.as_deref(), caller.agent.as_deref()),
            (client, agent),
            "{claims}"
        );
    }
}

#[test]
fn scopes_and_roles_come_in_several_shapes() {
    assert_eq!(
        caller(r#""scope":" a  b","scp":["c","not admin"]"#).scopes,
        ["a", "b", "c"]
    );
    assert_eq!(
        caller(r#""roles":"team lead""#).roles.unwrap(),
        ["team lead"]
    );
    assert_eq!(
        caller(r#""roles":{"a":{"1":"org"},"b":false,"c":null}"#)
            .roles
            .unwrap(),
        ["a"]
    );
    assert_eq!(caller(r#""roles":null"#).roles, None);
}

#[test]
fn refuses_claims_of_the_wrong_shape() {
    for (claims, expected) in [
        ("{}", BadClaims::NoUser("sub".into())),
        (r#"{"sub":""}"#, BadClaims::NoUser("sub".into())),
        (r#"{"sub":7}"#, BadClaims::WrongType("sub".into())),
        (
            r#"{"sub":"u","act":{"sub":[]}}"#,
            BadClaims::WrongType("act".into()),
        ),
        (
            r#"{"sub":"u","roles":["a",1]}"#,
            BadClaims::WrongType("roles".into()),
        ),
        (
            r#"{"sub":"u","scope":{"admin":0}}"#,
            BadClaims::WrongType("scope".into()),
        ),
    ] {
        assert_eq!(
            Caller::from_claims("i", json(claims), &ClaimNames::default()).unwrap_err(),
            expected
        );
    }
}

#[test]
fn the_place_of_a_claim() {
    for (text, expected) in [
        ("realm_access.roles", Some("realm_access > roles")),
        (
            "https://example.com/roles",
            Some("https://example.com/roles"),
        ),
        (r#"access["a.b"].roles"#, Some("access > a.b > roles")),
        ("a[*]", None),
        ("a..b", None),
    ] {
        let source = Source {
            name: "a".into(),
            text: text.into(),
        };
        assert_eq!(
            claim_path(&source.parse().unwrap())
                .ok()
                .map(|path| path.join(" > "))
                .as_deref(),
            expected
        );
    }
}
