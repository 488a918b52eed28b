from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from memr3.cli import options
from memr3.cli.stores import open_store, require_user
from memr3.cli.trace import follow, show_answer


def command(
    question: Annotated[str, Argument(help="What to find out.")],
    db: options.Db = None,
    user: options.User = None,
    session: options.Session = None,
    since: options.Since = None,
    until: options.Until = None,
    now: options.Now = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    timeout: options.Timeout = None,
    k: Annotated[int | None, Option("--k", "-k", help="Snippets per round.")] = None,
    max_rounds: Annotated[int, Option(help="The most searches.")] = 5,
    token_budget: Annotated[int | None, Option(help="The most tokens of memory to read.")] = None,
    time_budget: Annotated[float | None, Option(help="The most seconds for the run.")] = None,
    no_embeddings: options.NoEmbeddings = False,
    as_json: options.Json = False,
) -> None:
    """Answer a question from memory, with quotes."""
    from memr3.controller.question import read_question

    read_question({"question": question, "since": since, "until": until, "now": now})
    with open_store(db, no_embeddings) as memory:
        require_user(memory, user)
        from memr3.api import MemR3

        controller = MemR3(
            memory,
            model,
            base_url=base_url,
            timeout=timeout,
            k=k,
            max_rounds=max_rounds,
            token_budget=token_budget,
            time_budget=time_budget,
        )
        asked_at = now or datetime.now().astimezone()
        answer = follow(
            controller.stream(
                question, user=user, session=session, since=since, until=until, now=asked_at
            )
        )
    if as_json:
        print(answer.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show_answer(answer)
