"""Structured model calls and token counts. Importing this package loads no client."""
