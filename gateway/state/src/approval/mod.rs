//! Calls that wait for a person.

mod approver;
mod client_modes;
mod elicitation;
mod request;
mod round;
mod webhook;

pub use approver::{Approver, SharedClaims, Vote};
pub use client_modes::ClientModes;
pub use elicitation::{Elicitation, ElicitationMode, ElicitationTicket};
pub use request::{Request, State, StoredRequest};
pub use round::Round;
pub use webhook::{Webhook, WebhookConfig};
