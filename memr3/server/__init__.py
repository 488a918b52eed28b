"""`memr3 serve`: the HTTP API, MCP and the page. Only `keys` works without the `server` extra."""
