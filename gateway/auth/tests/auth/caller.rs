//! `CallerId` and `Owner`.

use mcp_pep_auth::caller::{CallerId, Owner};
use mcp_pep_common::encoding::hex;
use mcp_pep_policy::{Caller, ClaimNames};
use mcp_pep_wire::json::{Depth, Document};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{ISSUER, claims, seeded};

fn caller(issuer: &str, changes: Value) -> Caller {
    let text = claims(changes);
    let document = Document::parse(text.as_bytes(), Depth::whole(32)).unwrap();
    Caller::from_claims(issuer, document.into_owned(), &ClaimNames::default()).unwrap()
}

/// Stored data depends on these values. Each is the SHA-256 of the JSON array
/// `[server, issuer, user, client, agent]`.
#[test]
fn an_owner_never_changes() {
    let with_client = caller(ISSUER, json!({}));
    assert_eq!(
        hex(Owner::of("files", &with_client).0),
        "98e45bb5611a04a5afc29b2a1b098779f3a42daf1842df780715554cfbf5c9f8"
    );
    let without_client = caller(ISSUER, json!({ "client_id": null }));
    assert_eq!(
        hex(Owner::of("files", &without_client).0),
        "c23875a7ef3875a1e28a27f36d857b21b2e150de3f61d260411ac28bf06fac74"
    );
}

#[test]
fn an_owner_depends_on_the_server_and_a_caller_id_does_not() {
    let at_files = caller(ISSUER, json!({}));
    let at_mail = caller(ISSUER, json!({ "aud": "https://gateway.example/mail" }));
    assert_eq!(CallerId::of(&at_files), CallerId::of(&at_mail));
    assert_ne!(Owner::of("files", &at_files), Owner::of("mail", &at_files));
}

#[test]
fn both_ids_survive_a_new_token() {
    let first = caller(ISSUER, json!({}));
    let second = caller(
        ISSUER,
        json!({ "exp": 1, "scope": "write", "roles": ["admin"] }),
    );
    assert_eq!(CallerId::of(&first), CallerId::of(&second));
    assert_eq!(Owner::of("files", &first), Owner::of("files", &second));
}

#[test]
fn both_ids_depend_on_issuer_user_client_and_agent() {
    let alice = caller(ISSUER, json!({}));
    for other in [
        caller("https://other.example", json!({})),
        caller(ISSUER, json!({ "sub": "bob" })),
        caller(
            ISSUER,
            json!({ "client_id": "other", "act": { "sub": "app" } }),
        ),
        caller(ISSUER, json!({ "act": { "sub": "agent" } })),
    ] {
        assert_ne!(CallerId::of(&alice), CallerId::of(&other), "{other:?}");
        assert_ne!(
            Owner::of("files", &alice),
            Owner::of("files", &other),
            "{other:?}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn text_cannot_move_between_fields(a in "[a\",]{1,4}", b in "[a\",]{1,4}", c in "[a\",]{1,4}") {
        let left = caller(&format!("{a}{b}"), json!({ "sub": c }));
        let right = caller(&a, json!({ "sub": format!("{b}{c}") }));
        prop_assert_ne!(CallerId::of(&left), CallerId::of(&right));
        prop_assert_ne!(Owner::of("files", &left), Owner::of("files", &right));
    }
}
