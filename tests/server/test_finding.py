"""Totals, pages and loose matches, and days as they are seen from a time zone."""

from zoneinfo import ZoneInfo

import pytest

from memr3 import Memory, MemR3
from memr3.operations import Operations

ENGINES = [pytest.param(None, id="sqlite"), pytest.param("postgres", marks=pytest.mark.engines)]


@pytest.mark.parametrize("order", ["relevance", "oldest"])
def test_pages_hold_each_match_once(ana, order):
    said = [f"The boiler, visit {n}" for n in range(140)]
    repeats = [{"text": "Boiler paid", "time": f"2024-{n:02}-01"} for n in range(1, 13)]
    ana.post("messages", json={"messages": [*said, *repeats, "A boiler. So it goes on. " * 200]})
    ids, asked = [], {"query": "boiler", "k": 70, "loose": False, "order": order, "offset": 0}
    while asked["offset"] is not None:
        found = ana.post("search", json=asked).json()
        ids += [id_ for hit in found["messages"] for id_ in (hit["id"], *hit["repeats"])]
        asked["offset"] = found["next"]
    assert len(ids) == len(set(ids)) == found["total"] == 153


def test_what_is_only_near_in_meaning_is_loose():
    with Memory() as memory:
        memory.add(["The boiler broke.", "The heating is off again.", "I bought a cello."])
        search = Operations(memory, None).search
        nothing, one = search("xylophone"), search("boiler")
    assert nothing.total == 0 and [hit.loose for hit in nothing.messages] == [True] * 3
    assert one.total == 1
    assert [hit.text for hit in one.messages if not hit.loose] == ["The boiler broke."]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("yesterday", "a"),
        ("in June", "bc"),  # one has the word, and one was said then
        ("boiler noise", "ad"),  # in two parts of a long message too
        ("boiler noise zebra", ""),
        ("Ben boiler", "c"),
        ("boiler in June", "c"),
    ],
)
def test_a_match_has_every_word_be_it_a_date_or_a_speaker(server, query, expected):
    said = [
        ("a", "Ana", "2024-03-02", "The boiler made a noise yesterday."),
        ("b", "Ana", "2024-03-03", "We go in June."),
        ("c", "Ben", "2024-06-04", "The boiler is mended."),
        ("d", "Ana", "2024-07-05", f"The boiler. {'And so it went on. ' * 200}What a noise."),
    ]
    server.memory.add([dict(zip(("id", "speaker", "time", "text"), s, strict=True)) for s in said])
    found = Operations(server.memory, None).search(query, loose=False)
    assert sorted(hit.id for hit in found.messages) == [*expected]
    assert found.total == len(expected)


def test_a_first_page_is_the_plain_search_and_an_order_keeps_what_is_near(ana, server):
    account = Operations(server.memory, "ana")
    for query in "Where does Ana's sister work?", "marathon", "marathno":
        found, plain = account.search(query), account.recall(query)
        assert [hit.id for hit in found.messages] == [hit.id for hit in plain.messages]
    near = account.search("marathno", order="newest")
    assert near.total == 0 and near.messages and all(hit.loose for hit in near.messages)


@pytest.mark.parametrize("running", ENGINES, indirect=True)
def test_a_day_is_the_viewers_for_an_instant_and_its_own_for_a_wall_clock(server):
    times = {"a": "07-08T03:30Z", "b": "07-08T00:10", "c": "07-09T03:30", "d": "07-09T03:30Z"}
    said = [{"id": k, "text": f"Tacos {k}", "time": f"2024-{at}"} for k, at in times.items()]
    server.memory.add(said, session="s")
    seen, day = server.memory.in_zone(ZoneInfo("America/Los_Angeles")), "2024-07-08"
    for memory, expected in (seen, ["b", "d"]), (server.memory, ["a", "b"]):
        assert sorted(hit.id for hit in memory.search("tacos", since=day, until=day)) == expected
    assert [hit.id for hit in seen.search("8 July", order="oldest")] == ["b", "d"]
    found = Operations(seen, None).search("tacos on 8 July", loose=False)
    assert sorted(hit.id for hit in found.messages) == ["b", "d"]
    assert seen.first_from("2024-07-09", "s") == "c"
    server.memory.forget(ids=["b", "c"])
    answer = MemR3(seen).ask("What was said on 8 July 2024?")
    assert answer.text.startswith('8 July 2024: "Tacos d"') and "Tacos a" not in answer.text


def test_a_fact_is_found_where_there_are_no_messages(server):
    server.memory.facts.set("Ana", "lives in", "Porto")
    found = Operations(server.memory, None).search("Where does Ana live?")
    assert "Porto" in found.messages[0].text
