"""Narrowing by speaker, metadata and time, paging, and the commands show and purge."""

import io
import json
import shlex

import pytest

from memr3 import Memory, MemR3
from memr3.cli.app import main

CODE = "def total(rows):\n\tfor row in rows:\n\n        yield  row.n"
LONG = "A sentence about the garden wall. " * 120 + "The last words."
TURNS = [
    ("Ana", "The boiler broke today.", {"project": "house", "n": 3, "done": True}),
    ("Ben", "I fix every old boiler.", {"project": "house", "n": "3", "done": "true"}),
    ("Ana", "I work as a nurse.", {"project": "job", "n": 10, "zip": "007", "done": False}),
    ("Ben", "I work as a plumber.", {"project": "a=b", "zip": 7, "tag": "[WIP]"}),
    ("Ben", CODE, {"title": "Totals\x1b[2J", "n": 2.5, "tag": "NaN"}),
    ("Ana", LONG, {"tag": ["a"]}),
    ("Ana", "The boiler is old, and it broke again.", {}),
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command on one chat, m0 to m6, of 1 to 7 May. Gives the status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMR3_DB", "t.db")
    monkeypatch.setenv("MEMR3_NO_EMBEDDINGS", "1")
    with Memory("t.db", embeddings=None) as memory:
        for n, (speaker, text, metadata) in enumerate(TURNS):
            said = {"id": f"m{n}", "speaker": speaker, "text": text, "time": f"2024-05-0{n + 1}"}
            memory.add(said | {"metadata": metadata}, session="s")

    def run(line):
        monkeypatch.setattr("sys.stdin", io.StringIO())
        with pytest.raises(SystemExit) as end:
            main(shlex.split(line))
        return end.value.code, *capsys.readouterr()

    return run


def ids(run, line):
    status, out, err = run(f"{line} --json")
    assert status == 0, err
    return " ".join(message["id"] for message in json.loads(out))


@pytest.mark.parametrize(
    ("flags", "found"),
    [
        ("--where project=house", "m0 m1"),
        ("--where 'project = house' --speaker Ben", "m1"),
        ("--where project=a=b", "m3"),
        ("--where n=3", "m0 m1"),
        ("--where 'n=\"3\"'", "m1"),
        ("--where n=2.50", "m4"),
        ("--where zip=007", "m2"),
        ("--where zip=7", "m3"),
        ("--where done=true", "m0 m1"),
        ("--where done=false", "m2"),
        ("--where done=False", "m2"),
        ("--where tag=[WIP]", "m3"),
        ("--where tag=NaN", "m4"),
        ("""--where 'tag=["a"]'""", "m5"),
        ("""--where 'n={"$gte": 3}' --where project=job""", "m2"),
        ("--where project=", ""),
        ("--since 2024-05-03 --until 2024-05-04", "m2 m3"),
    ],
)
def test_list_search_and_forget_select_the_same_messages(run, flags, found):
    assert ids(run, f"list {flags}") == found
    assert json.loads(run(f"forget {flags} --dry-run --json")[1])["forgotten"] == len(found.split())
    hits = ids(run, f"search {flags} --order oldest").split()
    assert [*dict.fromkeys(hit.partition("#")[0] for hit in hits)] == found.split()


def test_search_orders_by_time_and_takes_phrases(run):
    assert ids(run, "search boiler --order newest") == "m6 m1 m0"
    assert ids(run, "search boiler --order oldest --speaker Ana") == "m0 m6"
    assert ids(run, """search '"boiler broke"'""") == "m0"


def test_each_page_names_the_next(run):
    listed, more = [], ""
    for _ in range(3):
        listed.append(ids(run, f"list messages --limit 3 {more}"))
        more = run(f"list messages --limit 3 {more}")[2].partition("add: ")[2]
    assert (listed, more) == (["m0 m1 m2", "m3 m4 m5", "m6"], "")


def test_ask_reads_only_what_passes_the_filters(run):
    for flags in "--speaker Ana --where project=house", "--where n=3 --until 2024-05-01":
        answer = json.loads(run(f"ask 'What broke?' {flags} --json")[1])
        assert [snippet["id"] for snippet in answer["snippets"]] == ["m0"]


def test_ask_is_told_who_i_am(run, monkeypatch):
    told, stream = [], MemR3.stream

    def spy(self, question, **options):
        told.append(options["me"])
        return stream(self, question, **options)

    monkeypatch.setattr(MemR3, "stream", spy)
    monkeypatch.setenv("MEMR3_ME", "Ben")
    assert run("ask 'What is my job?' --me Ana")[0] == run("ask 'What is my job?'")[0] == 0
    assert told == ["Ana", "Ben"]


def test_show_prints_code_as_written_between_its_neighbours(run):
    status, out, _ = run("show m4 --around 1")
    assert status == 0 and out.startswith("Totals\ufffd[2J (session s)\n\nm3, Ben, 4 May 2024\n")
    assert f"\n▶ m4, Ben, 5 May 2024\n{CODE}\n" in out
    assert out.endswith("… (for the rest: memr3 show m5)\n") and "nurse" not in out


def test_show_takes_a_passage_for_its_whole_message(run):
    passage = ids(run, "search 'last words' -k 1")
    assert passage.startswith("m5#") and LONG in run(f"show {passage}")[1]
    shown = json.loads(run(f"show {passage} --json")[1])
    assert (len(shown["before"]), shown["message"]["text"], len(shown["after"])) == (3, LONG, 1)


def test_what_is_forgotten_for_later_leaves_the_file_at_the_purge(run, tmp_path):
    status, out, err = run("forget --where project=job --erase later")
    assert (status, out) == (0, 'Forgot 1 message of user "default".\n') and "memr3 purge" in err
    assert ids(run, "search nurse") == ""
    assert run("purge")[0] == 0
    assert not any(b"nurse" in file.read_bytes() for file in tmp_path.glob("t.db*"))
    assert ids(run, "list messages") == "m0 m1 m3 m4 m5 m6"


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("search boiler --speaker ana", "one of: Ana, Ben"),
        ("ask Who? --speaker Cleo", "one of: Ana, Ben"),
        ("ask Who? --me Cleo", "--me with one of: Ana, Ben"),
        ("forget --speaker Cleo", "one of: Ana, Ben"),
        ("list --speaker Cleo", "one of: Ana, Ben"),
        ("list sessions --speaker Ana", "memr3 list messages"),
        ("list messages --after m9", "m9"),
        ("show m9", "memr3 search"),
        ("search", "the query is empty"),
        ("forget --where project", "KEY=VALUE"),
        ("forget --where =house", "KEY=VALUE"),
        ("forget --where 'n>=3'", "$gte"),
        ("forget --where n!=3", "KEY=VALUE"),
        ("forget --where n==3", "KEY=VALUE"),
        ("forget --where n={:3}", "single quotes"),
        ("forget --where n=1 --where n=2", "$in"),
        ("""forget --where 'n={"$like": 1}'""", "$like"),
        ("purge --db none.db", "no store"),
    ],
)
def test_a_mistake_is_one_line_and_erases_nothing(run, line, hint):
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (1, "", 1) and hint in err
    assert len(ids(run, "list messages").split()) == len(TURNS)


def test_a_where_that_no_message_passes_is_pointed_out(run):
    assert "No message passes --where" in run("ask 'What broke?' --where projct=house")[2]
    assert "--where" not in run("ask 'What broke?' --where project=house")[2]
