//! The only messages that the gateway sends on its own. They have no decision and no record.

use http::HeaderMap;
use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::pins::Section;
use mcp_pep_wire::client_messages;
use mcp_pep_wire::json::Value;
use serde_json::json;

use super::{Cleared, Outbound, OutboundHead};

pub(crate) enum OwnMessage<'a> {
    Request {
        id: u64,
        method: OwnMethod,
        params: serde_json::Value,
    },
    Initialized,
    /// Tells the server that the client lacks a feature. `id` is one JSON value, so it can add no member.
    Decline {
        id: Value<'a>,
    },
    /// Answers a server's `ping`.
    Pong {
        id: Value<'a>,
    },
    /// Answers a server's `roots/list` with an empty list.
    NoRoots {
        id: Value<'a>,
    },
    EndSession,
}

#[derive(Clone, Copy)]
pub(crate) enum OwnMethod {
    Discover,
    Initialize,
    Ping,
    List(Section),
}

impl OwnMethod {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Discover => "server/discover",
            Self::Initialize => "initialize",
            Self::Ping => "ping",
            Self::List(Section::Tools) => "tools/list",
            Self::List(Section::Prompts) => "prompts/list",
            Self::List(Section::Templates) => "resources/templates/list",
            Self::List(Section::Skills) => "skills/list",
        }
    }
}

impl OwnMessage<'_> {
    pub(crate) fn clear(self, headers: HeaderMap, owner: Owner, stateless: bool) -> Cleared {
        let method = match self {
            Self::EndSession => http::Method::DELETE,
            _ => http::Method::POST,
        };
        let body = match self {
            Self::Request { id, method, params } => {
                json!({ "jsonrpc": "2.0", "id": id, "method": method.name(), "params": params })
                    .to_string()
            }
            Self::Initialized => client_messages::INITIALIZED.into(),
            Self::Decline { id } => client_messages::decline(id),
            Self::Pong { id } => client_messages::pong(id),
            Self::NoRoots { id } => client_messages::no_roots(id),
            Self::EndSession => String::new(),
        };
        Cleared(Outbound {
            head: Box::new(OutboundHead {
                method,
                headers,
                query: None,
                owner,
                stateless,
                is_from_aggregate: false,
            }),
            body: body.into(),
            deadline: None,
        })
    }
}
