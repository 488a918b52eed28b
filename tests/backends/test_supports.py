from functools import partial

import pytest

from memr3 import per_user
from memr3.backends.masking import MaskedBackend
from memr3.backends.protocol import UnsupportedError
from tests.backends.stores import search, texts

NEW = [{"speaker": "Ana"}, {"where": {"n": 1}}, {"order": "newest"}]


class Released:
    def retrieve(self, request):
        return [f"for {request.session}"]


class Declaring:
    supports = frozenset({"speaker", "where", "order"})

    def retrieve(self, request):
        return [f"{request.speaker} {request.where} {request.order}"]


@pytest.mark.parametrize("wrap", [lambda b: b, lambda b: [Declaring(), b]])
@pytest.mark.parametrize("field", NEW)
def test_a_backend_gets_no_new_field_that_it_has_not_declared(wrap, field):
    with pytest.raises(UnsupportedError, match=f"Leave {next(iter(field))} out"):
        search(wrap(Released()), **field)


def test_a_backend_that_declares_nothing_still_gets_the_scope():
    assert texts(search(Released(), session="s1", where={})) == ["for s1"]


def test_per_user_leaves_it_to_each_users_retriever():
    backend = per_user({"ana": Declaring(), "ben": Released()}.get)
    assert texts(search(backend, user="ana", speaker="Rui")) == ["Rui None relevance"]
    with pytest.raises(UnsupportedError, match="Released cannot filter by speaker"):
        search(backend, user="ben", speaker="Rui")


def test_a_function_declares_by_its_parameters():
    def notes(query, k, since=None, speaker=None, where=None, order="desc"):
        return [f"{speaker} {where} {order}"]

    assert MaskedBackend(notes).supports == {"since", "speaker", "where"}
    assert texts(search(notes, where={"n": 1})) == ["None {'n': 1} desc"]
    assert MaskedBackend(partial(notes, speaker="Ana")).supports == {"since", "where"}
    assert MaskedBackend([notes, Declaring()]).supports == {"speaker", "where"}


@pytest.mark.parametrize(("order", "expected"), [("oldest", "123"), ("newest", "543")])
def test_a_list_merges_by_time_when_asked_to(order, expected):
    def days(*numbers):
        hits = [{"text": str(n), "time": f"2024-03-0{n}"} for n in numbers]
        return lambda query, k, order: (hits if order == "oldest" else hits[::-1])[:k]

    assert "".join(texts(search([days(1, 2, 3), days(4, 5)], k=3, order=order))) == expected
