//! MCP and JSON-RPC as they pass through the gateway.

mod conformance;
mod encoded_slashes;
mod extension_streams;
mod list_filtering;
mod long_answers;
mod notifications;
mod request_ids;
mod request_parsing;
mod response_inspection;
mod rmcp_client;
mod sessions;
mod skills;
mod streams;
mod subscriptions;
mod tasks;
mod unreadable_answers;
mod versions;
mod withhold;
