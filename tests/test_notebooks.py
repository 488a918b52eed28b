"""Every notebook runs from top to bottom with no key, and its stored outputs are fit to show."""

import re
from pathlib import Path

import nbformat
import pytest

from notebooks.refresh import execute

FOLDER = Path(__file__).parent.parent / "notebooks"
NAMES = sorted(path.name for path in FOLDER.glob("*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def shown(notebook, kind):
    return [out.data[kind] for out in outputs(notebook) if kind in out.get("data", {})]


def printed(notebook):
    return "".join(out.text for out in outputs(notebook) if out.get("name") == "stdout")


def check_first_question(notebook):
    graph, found, missing = shown(notebook, "text/html")  # the live display is one output
    assert "The Router takes the first rule" in graph
    assert re.search(r"<mark><b>[^<]*Harbour Aquarium", found)
    assert ">complete<" in found
    assert 'm-round">2<' in found, "the text says that this takes more than one search"
    assert "Still open" in missing
    assert ">running<" not in missing


def check_your_retriever(notebook):
    results = re.findall(r"(.+): (\d+) snippets, (\w+) the note", printed(notebook))
    (_, equal, _), _ = results
    assert results == [("One search", equal, "missed"), ("The loop", equal, "found")]
    once, loop = shown(notebook, "text/html")[0].split(">The loop<")
    assert "Braga" not in once
    assert re.search(r"<mark><b>[^<]*Braga", loop)
    queries = re.findall(r'"m-query">.*?<bdi>(.*?)</bdi>', loop)
    assert any("Solberg" in query for query in queries), "the text says that it follows the name"
    table = shown(notebook, "text/markdown")[0]
    alone, with_loop = map(float, re.findall(r"\| `?(?:single|memr3)`? +\| +([\d.]+)", table))
    assert with_loop >= alone + 5


CHECKS = {
    "01_first_question.ipynb": check_first_question,
    "02_your_retriever.ipynb": check_your_retriever,
}


@pytest.mark.parametrize("name", sorted({*NAMES, *CHECKS}))
def test_it_runs(name, tmp_path, monkeypatch, request):
    if "MEMR3_DATA" in (FOLDER / name).read_text("utf-8"):
        monkeypatch.setenv("MEMR3_DATA", str(request.getfixturevalue("data_dir")))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = execute(FOLDER / name, tmp_path)
    # IPython reports a display that raised as an error output, and carries on.
    assert [out for out in outputs(notebook) if out.output_type == "error"] == []
    if name in CHECKS:
        CHECKS[name](notebook)


@pytest.mark.parametrize("name", NAMES)
def test_its_stored_outputs_are_fit_to_show(name):
    notebook = nbformat.read(FOLDER / name, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text", "") + output.get("data", {}).get("text/plain", "")
        assert not re.search(r"(?<![\w.])/(home|Users|root|tmp|work)/", text)
    # GitHub strips the pictures inside HTML, and shows HTML where an output has it.
    pictures = [out for out in outputs(notebook) if "text/html" not in out.get("data", {})]
    assert any(kind.startswith("image/") for out in pictures for kind in out.get("data", {}))
    if name in CHECKS:
        CHECKS[name](notebook)
