//! MCP and JSON-RPC as they pass through the gateway.

mod conformance;
mod list_filtering;
mod request_ids;
mod request_parsing;
mod response_inspection;
mod rmcp_client;
mod sessions;
mod streams;
mod subscriptions;
mod tasks;
mod versions;
mod withhold;
