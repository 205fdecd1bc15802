//! Held calls that ask their own user through the client, by a form or by a link.

mod in_session;
mod stateless;

use serde_json::{Value, json};

const SELF: &str = "approvers: { self: true }";
const IN_CLIENT: &str = "approvers: { self: true, in_client: true }";

fn ticked() -> Value {
    json!({ "action": "accept", "content": { "approve": true } })
}

fn payment(amount: u32) -> Value {
    json!({ "name": "pay", "arguments": { "amount": amount } })
}

/// Returns the id of the request whose link an elicitation opens.
fn request_in(elicitation: &Value) -> String {
    let url = elicitation["params"]["url"].as_str().unwrap();
    url.rsplit('/').next().unwrap().to_owned()
}
