"""The editor's MCP servers, as tools and prompts."""
