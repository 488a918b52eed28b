"""The loop inside other programs: LangChain's tool, retriever and middleware, and MCP."""
