//! Calls that wait for a person.

mod approver;
mod client_modes;
mod details;
mod elicitation;
mod elicitation_ticket;
mod listing;
mod request;
mod round;
mod settled;
mod shared_claims;
mod voting;
mod webhook;

pub use approver::{Approver, Vote, Voters};
pub use client_modes::ClientModes;
pub use details::CallDetails;
pub use elicitation::{Elicitation, ElicitationMode};
pub use elicitation_ticket::ElicitationTicket;
pub use listing::{ListedRequest, Listing};
pub use request::{HoldReason, Request, State, StoredRequest};
pub use round::Round;
pub use settled::{CallerArchive, Ending};
pub use shared_claims::SharedClaims;
pub use webhook::{Webhook, WebhookConfig};
