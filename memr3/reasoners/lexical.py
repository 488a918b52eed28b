"""The reasoner that needs no model."""

from collections.abc import Sequence

from memr3.reasoners.extractive import quoted_answer
from memr3.reasoners.protocol import Finding, Reading, Reasoner, Situation
from memr3.text.followup import standalone
from memr3.text.names import names
from memr3.text.sentences import sentences
from memr3.text.words import WORD, key_terms, terms
from memr3.types import Snippet


class LexicalReasoner:
    """A gap is a part of the question that no evidence covers."""

    def __init__(self, wording: Reasoner | None = None) -> None:
        self._wording = wording
        self.extractive = wording is None

    async def read(self, situation: Situation, snippets: Sequence[Snippet]) -> Reading:
        question = standalone(situation.question, situation.history)
        wanted = set(key_terms(question))
        missing = wanted - {t for e in situation.evidence for t in terms(f"{e.speaker} {e.quote}")}
        findings = []
        for snippet in snippets[:3]:
            quote = max(sentences(snippet.text), key=lambda s: len(wanted.intersection(terms(s))))
            if missing.intersection(terms(quote)):
                missing -= set(terms(f"{snippet.speaker} {quote}"))
                findings.append(Finding(f"n{len(findings)}", quote, snippet.id, quote))
        words = [m[0] for m in WORD.finditer(question) if missing.intersection(terms(m[0]))]
        leads = [name for f in findings for name in names(f.claim)]
        labels = [f.label for f in findings]
        closed = {} if missing else {gap.id: labels for gap in situation.gaps}
        return Reading(findings, dict(closed), query=" ".join(words + leads))

    async def reflect(self, situation: Situation, reread: Sequence[Snippet]) -> Reading:
        return Reading()

    async def answer(self, situation: Situation) -> str:
        if self._wording:
            return await self._wording.answer(situation)
        return quoted_answer(situation.question, situation.evidence)
