//! The gateway as the authorization server of MCP clients.

mod code_flow;
