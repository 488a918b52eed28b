"""Memory for coding agents: their hooks, their settings, and MCP within one project."""
