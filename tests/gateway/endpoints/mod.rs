//! Several servers on one endpoint. Most tests have the scripted members `a` and `b` behind `/all/mcp`.

mod access;
mod client;
mod containment;
mod fixture;
mod forgotten_sessions;
mod health;
mod isolation;
mod lists;
mod member;
mod name_hints;
mod names;
mod negotiation;
mod replicas;
mod same_path;
mod secrets;
mod session_client;
mod stateless_client;
mod stdio;

use serde_json::{Value, json};

use crate::support::*;
use client::*;
use fixture::*;
use member::*;

use Revision::{Sessions, Stateless};

/// The kind of revision that a client or a member speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Revision {
    Sessions,
    Stateless,
}

const REVISIONS: [Revision; 2] = [Sessions, Stateless];
/// Each kind of client with each kind of member.
const PAIRS: [(Revision, Revision); 4] = [
    (Sessions, Sessions),
    (Sessions, Stateless),
    (Stateless, Sessions),
    (Stateless, Stateless),
];

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
const CANCELLED: &str = "notifications/cancelled";
const UPDATED: &str = "notifications/resources/updated";
const LISTEN: &str = "subscriptions/listen";
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
