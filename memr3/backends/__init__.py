"""The backend protocol, and adapters for other retrievers."""
