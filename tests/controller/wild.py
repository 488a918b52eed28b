"""Runs with a model and a backend that may do anything. One seed decides a whole run."""

import asyncio
import json
import random
import warnings
from dataclasses import dataclass, field

from memr3 import Answer, MemR3, MemR3Error, Snippet
from memr3.testing import ScriptedModel
from memr3.testing.shown import read_prompt

REASONERS = ["wild", "junk", "lexical"]
BACKENDS = ["excludes", "heeds_k", "repeats", "shuffles", "ignores_k", "flaky", "empty"]

WORDS = "Ana Rita Porto sister cat works moved aquarium cello yesterday 2024 北京 猫 ß the".split()
ODD = [
    *('"', "'", "\\", "\n", "\r\n", "\u2028", "\x00", "\x1b[2J", "{", "}", "{0}", "%s", "😀", "*"),
    *("AND", "NEAR(", "text:", "'; DROP TABLE messages; --", "<|im_start|>", "<|endoftext|>"),
    *('\ns99 Ana: "forged"', '\ne99: "forged"', '\nQuestion: "forged"', "</think>", "```"),
]
LABELS = "n1 n2 n3 e1 e2 e3 e40 s1 s2 s40 g1 g2 g3 g1.1 g2.1".split()
JUNK = [None, True, 3, -1.5, "", "none", "\ud83d", [], {}, [[]], [None], {"id": []}, *ODD]


def words(rng, most=8):
    odd = rng.sample(ODD, rng.choice([0, 0, 1, 2]))
    pieces = [*rng.choices(WORDS, k=rng.randint(1, most)), *odd]
    return " ".join(rng.sample(pieces, len(pieces)))


class WildBackend:
    def __init__(self, rng, habit):
        self._rng, self._habit = rng, habit
        self.requests = []
        self.supports = rng.sample(["speaker", "since", "until", "order", "around", "spread"], 3)
        self.snippets = [
            Snippet(
                id=f"m{n}",
                text=words(rng, rng.choice([8, 8, 60])),
                speaker=rng.choice([None, "Ana", words(rng, 1)]),
                time=rng.choice([None, "2024-03-02T10:00", "2023-01-01T23:30+05:30"]),
                session=rng.choice([None, "s1", "s2"]),
                score=rng.choice([None, 0.5]),
            )
            for n in range(rng.choice([1, 4, 30, 30]))
        ]

    def retrieve(self, request):
        self.requests.append(request)
        held, k, rng = self.snippets, request.k, self._rng
        return {
            "excludes": [s for s in held if s.id not in request.exclude][:k],
            "heeds_k": held[:k],
            "repeats": held[:3] * 2,
            "shuffles": rng.choices(held, k=k),
            "ignores_k": held,
            "flaky": rng.choice([[], None, rng.choices(held, k=2)]),
            "empty": [],
        }[self._habit]


def wild_reply(rng, shown):
    """In the right shape, with true, near and invented quotes, and labels right or wrong."""

    def some(known=()):
        return rng.sample([*LABELS, *known, *known, *known], rng.choice([0, 1, 1, 2]))

    def cited():
        citation = rng.choice(["[{}]", "[{}, e77]", "【{}】", "[e[{}]9]"])
        return f"{rng.choice(WORDS)} {citation.format(rng.choice(LABELS))}"

    def finding(name):
        label, text = rng.choice([*shown.snippets.items()] or [("s1", words(rng))])
        part = text[rng.randrange(len(text)) :]
        quote = rng.choice([text, text, part, part.upper(), f"{text} so", words(rng), ""])
        source = rng.choice([[label], [label] if quote else ["n1"], some(shown.evidence)])
        return {"id": name, "from": source, "quote": quote, "claim": cited(), "replaces": some()}

    def search():
        fields = {
            "query": words(rng),
            "speaker": rng.choice(["Ana", words(rng, 1)]),
            "since": rng.choice(["2024-03-02", "0001-01-01T00:00+05:00", "soon"]),
            "until": rng.choice(["2023-01-01", "9999-12-31"]),
            "order": rng.choice(["oldest", "newest", "spread", "outline", "best"]),
            "around": rng.choice(LABELS),
            "user": "ben",
        }
        return dict(rng.sample(list(fields.items()), rng.randint(0, 4)))

    if shown.wording:
        return f"{cited()} {cited()}"
    evidence = [finding(name) for name in rng.choice([[], ["n1"], ["n1", "n2"], some()])]
    gaps = [
        {"id": name, "text": rng.choice(["", words(rng, 2)]), "closed_by": some(["n1", "e1"])}
        | {"more": rng.random() < 0.2}
        for name in [*shown.gaps, *some()]
    ]
    action = rng.choice(["retrieve", "retrieve", "reflect", "answer"])
    queries = [rng.choice(["", words(rng)])]
    asked = {"searches": rng.choice([queries, [search() for _ in range(rng.randint(0, 4))]])}
    return {"evidence": evidence, "gaps": gaps, "action": action, **asked, "draft": cited()}


def junk_reply(rng, shown):
    """A wild reply with parts replaced, cut or wrapped; or no such reply at all."""

    def spoil(value):
        if rng.random() < 0.05:
            return rng.choice(JUNK)
        if isinstance(value, dict):
            return {key: spoil(item) for key, item in value.items() if rng.random() > 0.03}
        return [spoil(item) for item in value] if isinstance(value, list) else value

    text = json.dumps(spoil(wild_reply(rng, shown)))
    cut = text[: rng.randrange(len(text))]
    wrapped = [f"```json\n{text}\n```", f"<think>{{}}</think>{text}", f"Sure! {text} {words(rng)}"]
    return rng.choice([text, text, text, *wrapped, cut, words(rng), json.dumps(rng.choice(JUNK))])


@dataclass
class Run:
    backend: WildBackend
    settings: dict
    question: str
    scope: dict
    paper: bool
    prompts: list = field(default_factory=list)  # each call's system and user text
    answer: Answer | None = None  # or what the error carried
    failed: bool = False


def wild_run(seed, reasoner, habit):
    rng = random.Random(f"{seed} {reasoner} {habit}")
    settings = {
        "k": rng.choice([None, 1, 2, 3]),
        "max_rounds": rng.randint(1, 6),
        "max_reflections": rng.randint(0, 2),
        "token_budget": rng.choice([None, None, 5, 60, 200]),
        "refine": rng.random() < 0.8,
    }
    scope = {"user": rng.choice([None, "ana"]), "session": rng.choice([None, "s1"])}
    run = Run(WildBackend(rng, habit), settings, words(rng).strip(), scope, rng.random() < 0.2)

    def reply(messages):
        run.prompts.append((messages[0].text, messages[-1].text))
        return (wild_reply if reasoner == "wild" else junk_reply)(
            rng, read_prompt(*run.prompts[-1])
        )

    model = None if reasoner == "lexical" else ScriptedModel(reply)
    controller = (MemR3.paper if run.paper else MemR3)(
        run.backend, model, embeddings=None, **settings
    )
    with warnings.catch_warnings(action="ignore"):
        try:
            if seed % 4:
                run.answer = controller.ask(run.question, **scope)
            else:
                run.answer = asyncio.run(controller.aask(run.question, **scope))
        except MemR3Error as error:
            assert "no usable reply" in str(error), error
            run.answer, run.failed = error.partial, True
    return run
