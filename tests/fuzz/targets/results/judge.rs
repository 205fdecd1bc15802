//! Judging one message as the answer to a call of the tool `t`.

use mcp_pep_policy::{Origin, Target};
use mcp_pep_wire::json::{Depth, Document};

use crate::fixture::Fixture;

/// With two layers of JSON in strings, this stays within the depth to which the gateway follows them.
const DEPTH: Depth = Depth::whole(24);

pub fn parse(text: &str) -> Option<Document<'_>> {
    Document::parse_response(text.as_bytes(), DEPTH).ok()
}

/// Returns the message that the caller gets, or `None` if it is not JSON or is withheld. An edited
/// message must be strict JSON, and no entry may report an edit that it did not make.
pub fn released(fixture: &Fixture, message: &str) -> Option<Document<'static>> {
    let sent = parse(message)?;
    let context = fixture.context();
    let selection = fixture.policy.select(Target::Tool("t"), None);
    let call = selection.summarize(&context).unwrap();
    let judgement = fixture.policy.judge(Origin::Call(&call), &context, &sent);
    if judgement.withheld.is_some() {
        assert_eq!(judgement.edited, None);
        return None;
    }
    let Some(edited) = judgement.edited else {
        assert_eq!(judgement.acts, []);
        return Some(sent.into_owned());
    };
    match Document::parse_response(edited.as_bytes(), Depth::whole(Depth::MAX)) {
        Ok(document) => Some(document.into_owned()),
        Err(error) => panic!("{error} in {edited}"),
    }
}
