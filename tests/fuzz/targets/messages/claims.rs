//! Reading a caller from a token's claims, and from the text that waits with an approval.

use mcp_pep_policy::{Caller, ClaimNames, Context, History, SavedCall, Target};
use mcp_pep_wire::json::{Document, Value};

pub fn check(claims: &Document<'_>) {
    let names = ClaimNames::default();
    let Ok(caller) = Caller::from_claims("issuer", claims.clone().into_owned(), &names) else {
        return;
    };
    assert!(!caller.user.is_empty());
    assert_eq!(
        claims.root().get("sub").and_then(Value::text).unwrap(),
        caller.user
    );
    assert!(
        !caller
            .scopes
            .iter()
            .any(|scope| scope.is_empty() || scope.contains(' '))
    );

    let text = saved(&caller);
    assert_eq!(saved(&SavedCall::parse(&text).unwrap().caller), text);
}

fn saved(caller: &Caller) -> String {
    let context = Context {
        caller,
        workload: None,
        now: Default::default(),
        history: History::not_read(),
    };
    SavedCall::text(&context, Target::Tool("t"))
}
