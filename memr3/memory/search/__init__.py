"""Ranking, written once above the storage protocol."""
