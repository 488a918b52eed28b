"""The tables that `memr3 eval` prints."""

import pytest
from rich.cells import cell_len

from memr3.cli import main
from tests.support.chat_server import ChatServer
from tests.support.eval_data import answer_and_judge, chat_lines, write_chat


@pytest.fixture
def printed(chat, capsys, monkeypatch):
    monkeypatch.setattr("memr3.eval.plots.Plotter.inline_svgs", lambda self: {})

    def run(arguments):
        place = [str(chat), "--out", str(chat.parent / "run")]
        with pytest.raises(SystemExit, match="0"):
            main(["eval", *place, "--retriever", "bm25", *arguments.split()])
        return {part.split("\n")[0]: part for part in capsys.readouterr().out.split("\n\n")}

    return run


def test_a_run_prints_what_was_asked_for(printed):
    with ChatServer(default=answer_and_judge) as server:
        tables = printed(f"--limit 2 -k 1 -k 2 --model m --base-url {server.url} --price 1 2")
    asked_for = {"Sweep", "Questions by rounds, and by stop reason", "Paired differences"}
    assert tables.keys() >= {*asked_for, "Abstention, %"}
    assert "total cost" in tables["Cost"] and "per question" in tables["Cost"]


def test_columns_line_up_under_chinese_categories(chat, printed):
    asked = {"user": "Ana", "question": "Who?", "evidence": "x", "category": "多跳推理问题"}
    said = {"user": "Ana", "id": "x", "text": "Me."}
    write_chat(chat, [*chat_lines(), said, asked, {**asked, "category": "时间"}])
    _, head, row = printed("--method bm25")["By category: all-evidence %"].split("\n")
    assert cell_len(head.rpartition("  ")[0]) == cell_len(row.rpartition("  ")[0])
