"""The reasoner that needs no model."""

from memr3.reasoners.lexical.reasoner import LexicalReasoner

__all__ = ["LexicalReasoner"]
