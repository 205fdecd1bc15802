//! Calls that wait for a person.

mod request;
mod round;
mod webhook;

pub use request::{Request, State, StoredRequest, Vote};
pub use round::Round;
pub use webhook::{Webhook, WebhookConfig};
