"""Ids and sessions: stable across exports, and distinct across conversations."""

import pytest


def chat(*texts, **extra):
    roles = ("user", "assistant")
    return {
        "messages": [{"role": roles[i % 2], "content": t} for i, t in enumerate(texts)],
        **extra,
    }


def test_a_chat_that_has_grown_keeps_its_ids_and_session_under_any_file_name(load):
    old = load(chat("Where?", "Porto"), "a.json")
    new = load([chat("Other", "chat"), chat("Where?", "Porto", "Why?", "Work")], "b.json")
    assert new.messages[2:4] == old.messages
    assert new.messages[5].session == old.sessions[0]


@pytest.mark.parametrize("extra", [{}, {"id": "1"}])
def test_two_files_that_open_with_hi_do_not_collide(load, extra):
    one, other = load(chat("hi", "Hello Ana", **extra)), load(chat("hi", "Hello Bo", **extra))
    assert not set(one.ids) & set(other.ids)
    assert one.sessions != other.sessions


def test_chats_that_share_a_stock_greeting_share_nothing_after_it(load):
    one, other = (
        load(chat("hi", "Hello!", "Porto?", "Yes")),
        load(chat("hi", "Hello!", "Oslo?", "Yes")),
    )
    assert not set(one.ids[2:]) & set(other.ids)
    assert one.sessions != other.sessions


def test_repeats_all_count(load):
    got = load([chat("ok", "ok", "ok", "ok")] * 2)
    assert (len(set(got.ids)), len(got.sessions)) == (8, 2)


def test_the_same_text_on_two_dates_is_two_messages(load):
    days = [load([{"speaker": "Ana", "text": "Hi", "time": f"2024-03-2{d}"}]) for d in (1, 2)]
    assert days[0].ids != days[1].ids


def test_a_log_with_clock_times_may_start_later(load):
    rows = [f"2024-03-02 10:0{i},Ana,note {i}\n" for i in range(4)]
    old, new = (load("time,from,text\n" + "".join(part)) for part in (rows[:3], rows[1:]))
    assert old.ids[1:] == new.ids[:2]


def lines(*said):
    return "".join(f"20/01/19, 11:{minute} - {name}: {text}\n" for minute, name, text in said)


def test_a_whatsapp_export_may_start_later(load):
    said = [(10, "Ana", "a"), (11, "Ana", "b"), (12, "Bo", "c"), (12, "Bo", "c"), (13, "Ana", "d")]
    old, new = load(lines(*said[:4])), load(lines(*said[1:]))
    assert old.messages[1:] == new.messages[:3]
    assert len({*old.ids, *new.ids}) == 5


def test_a_whatsapp_group_keeps_its_ids_when_someone_joins(load):
    said = [(10, "Ana", "a"), (11, "Bo", "b"), (12, "Cy", "c"), (13, "Di", "d")]
    assert load(lines(*said[:3])).messages == load(lines(*said)).messages[:3]
    assert load(lines(*said[:2])).ids == load(lines(*said)).ids[:2]


def test_one_text_sent_to_two_whatsapp_chats_is_two_messages(load):
    one, other = (load(lines((10, "Ana", "Party!"), (11, n, "Yes"))) for n in ("Bo", "Cy"))
    assert not set(one.ids) & set(other.ids)
    assert one.sessions != other.sessions


def test_settling_the_date_order_or_zone_keeps_the_ids(load):
    text = "01/02/24, 10:00 - Ana: Hi"
    assert load(text, day_first=True).ids == load(text, day_first=False, timezone="UTC").ids


def test_ids_that_start_again_in_each_conversation_do_not_collide(load):
    said = {"sender": "Ana", "text": "Hi"}
    nested = [{"id": name, "messages": [{"id": 1, **said}]} for name in "ab"]
    flat = [{"id": "m1", "session": name, **said} for name in "aba"]
    assert load(nested).ids == ["a/1", "b/1"]
    assert load(flat).ids == ["m1", "b/m1", "m1"]


@pytest.mark.parametrize("opening", ["---\ntags: a\n---\n# {}", "---\ndate: {}\n---"])
def test_notes_with_front_matter_do_not_share_their_equal_sections(load, opening):
    one, other = (load(opening.format(n) + "\nText\n## Status\nDone", "a.md") for n in "12")
    assert one.texts[-1] == other.texts[-1]
    assert not set(one.ids) & set(other.ids)
