import json
import shutil
import sys
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from memr3 import Memory, MemR3Error
from memr3.core.types import Snippet
from memr3.eval import Results, estimate, evaluate, plan, retrievers
from memr3.models.hub import ModelUnavailableError
from tests.support.eval_data import FACTS, USERS, write_chat

EXPERIMENTS = sorted((Path(__file__).parents[2] / "eval").glob("*.toml"))


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """Drawing takes most of a small run's time, and test_report.py covers it."""
    monkeypatch.setattr("memr3.eval.plots.Plotter.inline_svgs", lambda self: {})


def by_method(results):
    return {entry["method"]: entry for entry in results.summary}


def in_order(messages):
    return SimpleNamespace(retrieve=lambda request: messages[: request.k], pool=0)


def test_figures_follow_from_what_was_shown(tmp_path):
    lines = [{"id": n, "text": f"Note {n}."} for n in range(4)]
    gold = [[0], [0, 1], [1, 3], [2, 3]]
    lines += [{"question": "Which?", "evidence": ids, "category": len(ids)} for ids in gold]
    path = write_chat(tmp_path / "notes.jsonl", lines)
    two, whole = evaluate(path, methods=["single", "full-context"], retriever=in_order, k=2).summary
    assert (two["questions"], two["all_evidence"], two["recall"]) == (4, 50, 62.5)
    assert two["by_category"]["2"]["all_evidence"] == 33.33
    assert (whole["all_evidence"], whole["context_tokens"]) == (100, 2 * two["context_tokens"])
    assert whole["versus_first"]["all_evidence"] == 50


def test_a_backend_sees_messages_and_questions_and_nothing_else(chat):
    seen = []

    class Spy:
        def __init__(self, messages):
            seen.extend(message.model_dump(exclude_defaults=True) for message in messages)

        def retrieve(self, request):
            assert (request.user, request.session, request.exclude) == (None, None, frozenset())
            seen.append(request.query)
            return []

    evaluate(chat, methods="single", retriever=Spy)
    messages = [item for item in seen if isinstance(item, dict)]
    assert len(messages) == 24
    assert {key for m in messages for key in m} == {"id", "text", "speaker", "time", "session"}
    queries = [item for item in seen if isinstance(item, str)]
    assert queries == [fact[2].format(user) for user in USERS for fact in FACTS]


@pytest.mark.parametrize(
    "hit",
    [lambda m: m.text, lambda m: f"{m.speaker}: {m.text}", lambda m: {"id": m.id, "text": m.text}],
    ids=["string", "line", "dict"],
)
def test_a_backend_cannot_save_tokens_by_leaving_out_speakers_and_sessions(chat, hit):
    def bare(messages):
        return lambda query, k: [hit(message) for message in messages[:k]]

    runs = [evaluate(chat, methods="single", retriever=r, k=3).summary[0] for r in (bare, in_order)]
    assert runs[0]["context_tokens"] == runs[1]["context_tokens"]
    assert runs[0]["all_evidence"] == runs[1]["all_evidence"] == 50


def test_a_backend_is_found_by_name_in_the_current_folder(chat, tmp_path, monkeypatch):
    (tmp_path / "my_backend.py").write_text("def make(ms):\n    return lambda q, k: ms[:k]\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    [entry] = evaluate(chat, methods="single:retriever=my_backend:make,k=1").summary
    assert entry["all_evidence"] == 25


def test_each_loop_stands_beside_one_search_that_spends_no_less(chat):
    methods = ["memr3", "memr3-paper", "no-mask", "no-refinement", "no-reflect", "bm25"]
    entries = by_method(evaluate(chat, methods=methods, retriever="bm25", k=1))
    assert list(entries) == methods
    assert "equal_tokens" not in entries.pop("bm25")
    for name, loop in entries.items():
        single = loop["equal_tokens"]
        assert single["settings"]["retriever"] == "bm25"
        assert 0 <= single["context_tokens"] - loop["context_tokens"] < 30
        gain = loop["all_evidence"] - single["all_evidence"]
        assert loop["versus_equal_tokens"]["all_evidence"] == pytest.approx(gain, abs=0.011)
        assert sum(loop["rounds_histogram"].values()) == 12
        assert ("versus_unablated" in loop) == name.startswith("no-")


def test_the_mask_is_what_lets_a_loop_get_further(chat):
    entries = by_method(
        evaluate(chat, methods=["memr3", "no-mask"], retriever=in_order, k=2, equal_tokens=False)
    )
    assert entries["no-mask"]["all_evidence"] == 25 < entries["memr3"]["all_evidence"]


def test_a_sweep_names_what_varies_and_skips_methods_that_lack_it(chat):
    methods = ["memr3", "memr3:k=3", "bm25", "full-context"]
    results = evaluate(
        chat, methods=methods, retriever="bm25", k=[1, 2], max_rounds=[1, 2], limit=2
    )
    assert list(by_method(results)) == [
        *(f"memr3:k={k},max_rounds={rounds}" for k in (1, 2, 3) for rounds in (1, 2)),
        *("bm25:k=1", "bm25:k=2", "full-context"),
    ]


def test_no_context_passes_the_budget(chat):
    results = evaluate(chat, methods=["memr3", "single", "bm25"], token_budget=40, embeddings=None)
    # The search at equal tokens has a budget of its own, which gives it the loop's mean.
    asked = results.to_dataframe("questions").query("method in ['memr3', 'single', 'bm25']")
    assert asked["method"].nunique() == 3 and 0 < asked["context_tokens"].max() <= 40


def test_a_failed_question_is_counted_then_tried_again(chat, tmp_path):
    asked, broken = [], True

    def flaky(messages):
        def search(query, k):
            asked.append(query)
            if broken and "landlord" in query:
                raise RuntimeError("index offline")
            return messages[:k]

        return search

    options = {"methods": "single", "retriever": flaky, "k": 8, "out": tmp_path / "run"}
    [entry] = evaluate(chat, **options).summary
    assert (entry["questions"], entry["failed"], entry["all_evidence"]) == (12, 3, 75)
    assert "index offline" in (tmp_path / "run/report.html").read_text()
    broken = False
    [mended] = evaluate(chat, **options).summary
    assert (mended["failed"], mended["all_evidence"], len(asked)) == (0, 100, 15)
    assert mended["context_tokens"] == pytest.approx(entry["context_tokens"])


def test_a_backend_that_hangs_fails_its_question(chat):
    never = threading.Event()
    methods, hanging = ["single", "memr3"], lambda messages: lambda query, k: never.wait()
    results = evaluate(chat, methods=methods, retriever=hanging, timeout=0.01, limit=2)
    never.set()
    assert results.to_dataframe("questions")["error"].str.contains("Raise timeout").sum() == 4


def test_a_run_resumes_from_cut_and_damaged_records(chat, tmp_path):
    out = tmp_path / "run"
    evaluate(chat, retriever="bm25", out=out)
    summary, records = (out / "summary.json").read_bytes(), out / "records.jsonl"
    lines = records.read_bytes().splitlines(keepends=True)
    records.write_bytes(b"".join([b"\0\0\n", *lines[1:9], lines[9][:30]]))
    with pytest.raises(MemR3Error, match="not finished"):
        Results.load(out)
    evaluate(chat, retriever="bm25", out=out, concurrency=3)
    assert Results.load(out).summary == json.loads(summary)
    assert (out / "summary.json").read_bytes() == summary
    assert len(records.read_bytes().splitlines()) == len(lines) + 1


@pytest.mark.parametrize(
    "change", ["token_budget", "limit", "methods", "data_sha256", "memr3_code", "python"]
)
def test_a_changed_setting_is_refused_and_nothing_is_lost(chat, tmp_path, monkeypatch, change):
    out = tmp_path / "run"
    options = {"methods": "bm25", "out": out}
    evaluate(chat, **options)
    before = {path: path.read_bytes() for path in out.iterdir()}
    if change == "data_sha256":
        chat.write_text(chat.read_text().replace("Porto", "Braga"))
    elif change == "memr3_code":
        monkeypatch.setattr("memr3.eval.plan._code_digest", lambda: "edited")
    elif change == "python":
        monkeypatch.setattr("platform.python_version", lambda: "4.0")
    else:
        options[change] = "full-context" if change == "methods" else 5
    with pytest.raises(MemR3Error, match=f"other settings: {change} was .*--overwrite"):
        evaluate(chat, **options)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    [entry] = evaluate(chat, **options, overwrite=True).summary
    assert len((out / "records.jsonl").read_text().splitlines()) == entry["questions"]


def test_a_damaged_retry_does_not_bring_its_failure_back(chat, tmp_path):
    records = evaluate(chat, methods="bm25", out=tmp_path / "run").folder / "records.jsonl"
    *others, last = records.read_text().splitlines()
    failed = json.dumps(json.loads(last) | {"error": "offline", "found": {}})
    records.write_text("\n".join([*others, failed, last[:30], ""]))
    with pytest.raises(MemR3Error, match="not finished"):
        Results.load(records.parent)


def test_an_edited_backend_does_not_resume_the_old_ones_run(chat, tmp_path, monkeypatch):
    source = tmp_path / "edited_backend.py"
    source.write_text("STEP = 1\ndef make(ms, skip=0):\n    return lambda q, k: ms[skip::STEP]\n")
    monkeypatch.syspath_prepend(tmp_path)
    from edited_backend import make

    run = partial(evaluate, chat, methods="single", out=tmp_path / "run")
    assert (
        run(retriever=partial(make, skip=1)).summary == run(retriever=partial(make, skip=1)).summary
    )
    with pytest.raises(MemR3Error, match="retriever_code was"):
        run(retriever=partial(make, skip=2))
    source.write_text(source.read_text().replace("STEP = 1", "STEP = -1"))
    with pytest.raises(MemR3Error, match="retriever_code was"):
        run(retriever=partial(make, skip=1))


def test_an_embedder_that_cannot_load_stops_the_run(chat, monkeypatch):
    def offline(self):
        raise ModelUnavailableError("the model cannot be downloaded")

    monkeypatch.setattr("memr3.models.LocalEmbeddings.load", offline)
    with pytest.raises(MemR3Error, match=r"cannot be downloaded.*--no-embeddings"):
        evaluate(chat, methods="single")


def test_progress_counts_every_trial_once(chat):
    seen = []
    evaluate(chat, retriever="bm25", progress=lambda *counts: seen.append(counts))
    assert list(dict.fromkeys(seen)) == [(done, 39) for done in range(40)]


def test_refitted_weights_count_as_changed_code(tmp_path, monkeypatch):
    monkeypatch.setattr("memr3.__file__", str(tmp_path / "__init__.py"))
    (tmp_path / "weights.json").write_text("[1]")
    before = plan._code_digest.__wrapped__()
    (tmp_path / "weights.json").write_text("[2]")
    assert plan._code_digest.__wrapped__() != before


def test_other_folders_are_refused(chat, tmp_path):
    (tmp_path / "results.md").write_text("Mine.")
    with pytest.raises(MemR3Error, match=r"holds results\.md"):
        evaluate(chat, methods="bm25", out=tmp_path)
    with pytest.raises(MemR3Error, match="cannot use the run's folder"):
        evaluate(chat, methods="bm25", out=tmp_path / "results.md")
    with pytest.raises(MemR3Error, match=r"no readable run\.json"):
        Results.load(tmp_path)
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(MemR3Error, match="newer memr3"):
        Results.load(tmp_path)


@pytest.mark.parametrize("name", ["run.json", "records.jsonl", "report.html"])
def test_a_run_opens_no_file_of_a_live_store(chat, tmp_path, name):
    with Memory(tmp_path / name, embeddings=None) as memory:
        memory.add("Still here.")
        with pytest.raises(MemR3Error, match="store that is open"):
            evaluate(chat, methods="bm25", out=tmp_path, overwrite=True)
        assert len(memory.messages()) == 1


@pytest.mark.parametrize("name", ["keyless", "judged"])
def test_a_run_saved_by_the_first_release_gives_the_same_figures(name):
    folder = Path(__file__).parents[1] / "fixtures/runs-v1" / name
    results = Results.load(folder)
    assert results.summary == json.loads((folder / "summary.json").read_text())
    assert f"{results.to_markdown()}\n" == (folder / "results.md").read_text()
    assert ">Failed questions<" in results.to_html()
    assert len(results.to_dataframe("questions")) == len(
        (folder / "records.jsonl").read_text().splitlines()
    )


def test_a_saved_run_keeps_its_abstentions_when_the_test_for_them_grows(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/runs-v1/judged", tmp_path / "run")
    records = tmp_path / "run/records.jsonl"
    trials = [json.loads(line) for line in records.read_text().splitlines()]
    for answer, share in ("The keys were not found.", 0), ("Not mentioned.", 100):
        records.write_text("".join(f"{json.dumps(t | {'answer': answer})}\n" for t in trials))
        assert Results.load(records.parent).summary[0]["abstained"] == share


def test_a_loop_is_scored_by_its_quotes_and_by_the_false_premises_that_it_declines(chat):
    results = evaluate(chat, methods=["memr3", "bm25"], retriever="bm25", out=chat.parent / "run")
    loop, single = Results.load(results.folder).summary
    assert loop["first_quote"] == loop["three_quotes"] == loop["right_when_complete"] == 100
    assert loop["complete"] == pytest.approx(100 * loop["stop_reasons"]["complete"] / 12, abs=0.01)
    assert loop["unanswerable"]["questions"] == 3
    assert loop["unanswerable"]["false_premises_caught"] == 100
    assert not {"first_quote", "unanswerable"} & {*single, *loop["equal_tokens"]}
    assert "false premises caught % (3)" in results.to_markdown("quotes")


def test_quote_figures_follow_from_the_records(chat):
    out = chat.parent / "run"
    evaluate(chat, methods="memr3", retriever="bm25", equal_tokens=False, out=out)
    outcomes = {
        "q0": {"quotes": [True], "stop_reason": "complete"},
        "q1": {"quotes": [False, False, True], "stop_reason": "budget"},
        "q2": {"quotes": [False, False, False, True], "stop_reason": "complete"},
        "q3": {"quotes": [], "stop_reason": "unresolved"},
        "none": {"stop_reason": "complete"},
    }
    trials = map(json.loads, (out / "records.jsonl").read_text().splitlines())
    edited = [trial | outcomes[trial["question_id"].partition("/")[2]] for trial in trials]
    (out / "records.jsonl").write_text("".join(f"{json.dumps(trial)}\n" for trial in edited))
    [entry] = Results.load(out).summary
    names = "first_quote", "three_quotes", "complete", "right_when_complete"
    assert [entry[name] for name in names] == [25, 50, 50, 50]
    assert entry["unanswerable"]["false_premises_caught"] == 0


def test_only_the_named_categories_are_asked(chat):
    [entry] = evaluate(chat, methods="bm25", categories="pets").summary
    assert (entry["questions"], list(entry["by_category"])) == (6, ["pets"])


class CountingEmbeddings(DeterministicFakeEmbedding):
    model: str | None = None
    embedded: int = 0

    def embed_documents(self, texts):
        self.embedded += len(texts)
        return super().embed_documents(texts)


@pytest.mark.parametrize("method", ["single", "rag"])
def test_an_index_is_reused_only_for_the_same_data_chunking_and_embedder(chat, monkeypatch, method):
    def embedded(name):
        embeddings = CountingEmbeddings(size=8, model=name)
        evaluate(chat, methods=method, embeddings=embeddings)
        return embeddings.embedded

    whole = embedded("a")
    assert (embedded("a"), embedded("b"), embedded(None), embedded(None)) == (0, *[whole] * 3)
    chat.write_text(chat.read_text().replace("Porto", "Braga", 1))
    assert embedded("a") == whole / len(USERS)
    monkeypatch.setattr(retrievers, "INDEX_VERSION", -1)
    monkeypatch.setattr(retrievers, "CHUNK_TOKENS", 32)
    assert embedded("a") >= whole


def test_rag_finds_by_meaning_and_the_reranker_has_the_last_word(chat):
    def prefers_parrots(query, texts):
        return [float("parrot" in text) for text in texts]

    methods = ["rag", "rag-rerank"]
    rag, reranked = evaluate(chat, methods=methods, k=1, reranker=prefers_parrots).summary
    assert (rag["all_evidence"], reranked["all_evidence"]) == (100, 25)


def test_undated_messages_stay_undated_in_the_store():
    messages = [Snippet(id="b", text="Title\nBody."), Snippet(id="a", text="Other")]
    with retrievers.store(messages) as memory:
        assert memory.messages() == messages


def test_every_backend_is_closed_though_few_stay_open(chat, monkeypatch):
    made = []

    def remembered(messages):
        made.append(Memory(embeddings=None))
        made[-1].add(messages)
        return made[-1]

    monkeypatch.setattr("memr3.eval.evaluation._MOST_OPEN", 1)
    [entry] = evaluate(chat, methods="memr3", retriever=remembered, concurrency=3).summary
    assert (entry["failed"], entry["equal_tokens"]["failed"], entry["all_evidence"]) == (0, 0, 100)
    for memory in made:
        with pytest.raises(MemR3Error, match="closed"):
            memory.users()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"methods": "bm52"}, "no method 'bm52'. Choose from full-context"),
        ({"methods": "bm25:max_rounds=2"}, "no setting 'max_rounds'. It takes k, token_budget"),
        ({"methods": "memr3:k"}, "Write it like"),
        ({"methods": "memr3:k=0"}, "k: Input should be greater than 0"),
        ({"methods": []}, "methods is"),
        ({"methods": "rag"}, "Give it embeddings"),
        ({"methods": "bm25", "retriever": in_order}, "no method here searches"),
        ({"retriever": "faiss"}, "no retriever 'faiss'"),
        ({"retriever": "no_such_module:f"}, "cannot import"),
        ({"retriever": lambda query, k: []}, "must take one argument"),
        ({"retriever": object()}, "give retriever a function that builds it"),
        ({"methods": [in_order]}, "give retriever a function that builds it"),
        ({"limit": 0}, "limit is 0"),
        ({"even": True}, "--limit"),
        ({"categories": "pet"}, "no category 'pet'. The data has all, home, pets"),
        ({"split": "test"}, "only locomo"),
        ({"budget": 5}, "no option 'budget'"),
        ({"judge": "gpt"}, "--model"),
        ({"price": (1, 2)}, "--model"),
        ({"embeddings": 3}, "embeddings is 3"),
        ({"data": "nowhere"}, "no file or folder at nowhere"),
    ],
)
def test_a_bad_option_is_explained(chat, options, problem):
    with pytest.raises(MemR3Error, match=problem):
        evaluate(chat, **{"embeddings": None, **options})


@pytest.mark.parametrize("module", ["scipy.special", "matplotlib", "bm25s"])
def test_a_plain_install_names_the_extra_before_any_trial(chat, tmp_path, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MemR3Error, match=r"memr3\[eval\]"):
        evaluate(chat, methods="bm25", out=tmp_path / "run")
    assert not any(path.read_bytes() for path in tmp_path.glob("run/records.jsonl"))


@pytest.mark.parametrize("path", EXPERIMENTS, ids=lambda path: path.stem)
def test_each_experiment_runs(chat, path):
    options = {"dataset": "jsonl", "data": chat, "split": "all", "limit": 2}
    if "reranked" in path.name:  # the real cross-encoder is slow
        options["reranker"] = lambda query, texts: list(map(len, texts))
    planned = [row["method"] for row in estimate(path, **options)]
    results = evaluate(path, **options)
    assert [entry["method"] for entry in results.summary if not entry["failed"]] == planned
    assert f"memr3 eval eval/{path.name}" in path.read_text()


def test_an_experiment_finds_its_data_beside_it(chat):
    path = chat.with_name("mine.toml")
    path.write_text('dataset = "jsonl"\ndata = "chat.jsonl"\nembeddings = false\nlimit = 4')
    results = evaluate(path, methods="single")
    assert "4 questions" in results.to_markdown() and "Embeddings: none" in results.to_markdown()
