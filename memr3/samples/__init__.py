"""Sample data. The people and all that they say are invented."""

from pathlib import Path

__all__ = ["CONVERSATION"]

CONVERSATION = Path(__file__).with_name("conversation.jsonl")
