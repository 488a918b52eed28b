import json

from memr3.cli import options
from memr3.cli.terminal import say
from memr3.cli.trace import follow, show_answer

_K = 1  # so few that this short chat takes more than one round
_QUESTIONS = {
    "Two hops": "Where does Ana's sister work?",
    "Time": "When did Ben run the half marathon?",
    "Not in memory": "What is Ana's passport number?",
}


def command(
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    no_embeddings: options.NoEmbeddings = False,
    as_json: options.Json = False,
) -> None:
    """Ask three questions of a small invented chat."""
    from memr3.api import MemR3
    from memr3.memory.store import Memory
    from memr3.samples import CONVERSATION

    answers = []
    with Memory(embeddings=None if no_embeddings else "auto") as memory:
        controller = MemR3(memory, model, base_url=base_url, k=_K, max_rounds=3)
        added = memory.import_file(CONVERSATION).added
        say(f"An invented chat between Ana and Ben: {added} messages.", err=as_json)
        for kind, question in _QUESTIONS.items():
            say(err=as_json)
            say(f"== {kind}: {question}", err=as_json, bold=True, fg="magenta")
            answers.append(follow(controller.stream(question), err=as_json))
            if not as_json:
                show_answer(answers[-1])
    if as_json:
        print(json.dumps([answer.model_dump(mode="json") for answer in answers], indent=2))
