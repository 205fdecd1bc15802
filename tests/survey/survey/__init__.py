"""A survey of published MCP servers, each reached directly and through the gateway."""
