//! Calls that wait for a person.

mod approver;
mod request;
mod round;
mod webhook;

pub use approver::{Approver, SharedClaims, Vote};
pub use request::{Request, State, StoredRequest};
pub use round::Round;
pub use webhook::{Webhook, WebhookConfig};
