"""Help for testing code that uses memr3, with no key and no server."""

from memr3.testing.conformance import check_backend
from memr3.testing.replies import answer, reflect, retrieve
from memr3.testing.scripted import ScriptedModel

__all__ = ["ScriptedModel", "answer", "check_backend", "reflect", "retrieve"]
