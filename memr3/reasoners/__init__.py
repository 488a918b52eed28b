"""Reasoners read snippets and propose what to do next."""
