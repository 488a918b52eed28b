import asyncio
import sys
from types import SimpleNamespace

import IPython.display
import pytest

from memr3 import MemR3, MemR3Error, viz
from memr3.testing import ScriptedModel, answer, retrieve
from tests.viz import runs


@pytest.fixture
def frames(monkeypatch):
    """What a notebook would be sent. tests/test_notebooks.py runs `live` in a real kernel."""
    sent = []

    def display(data, **_):
        assert not sent, "one display is updated in place"
        sent.append(data["text/html"])
        return SimpleNamespace(update=lambda data, **_: sent.append(data["text/html"]))

    monkeypatch.setattr(IPython, "get_ipython", object)
    monkeypatch.setattr(IPython.display, "display", display)
    return sent


def controller(second):
    return MemR3(runs.sample(), ScriptedModel([retrieve("Rita works"), second]), k=2)


def test_each_step_is_drawn_before_the_next_begins(frames):
    drawn_by_then = []

    def second(_):
        drawn_by_then.append(len(frames))
        return answer("At the aquarium.")

    result = viz.live(controller(second).stream(runs.TWO_HOPS))
    assert result.text == "At the aquarium."
    assert drawn_by_then[0] == 2
    assert [">running<" in frame for frame in frames] == [True, True, True, False]
    assert "Still open" in frames[1]
    assert "At the aquarium." in frames[-1]


def test_an_async_stream(frames):
    result = asyncio.run(viz.live(controller(answer("There.")).astream(runs.TWO_HOPS)))
    assert (result.text, len(frames)) == ("There.", 4)


def test_a_failure_stays_on_show_and_is_raised(frames):
    with pytest.raises(MemR3Error, match="gone"):
        viz.live(controller(RuntimeError("gone")).stream(runs.TWO_HOPS))
    assert ">failed<" in frames[-1]


def test_an_interruption_does_not_look_like_a_run_in_progress(frames):
    def steps():
        yield next(controller(answer("There.")).stream(runs.TWO_HOPS))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        viz.live(steps())
    assert ">interrupted<" in frames[-1]


def test_a_script_just_gets_the_answer(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "IPython", None)
    assert viz.live(controller(answer("There.")).stream(runs.TWO_HOPS)).text == "There."
    assert capsys.readouterr() == ("", "")
