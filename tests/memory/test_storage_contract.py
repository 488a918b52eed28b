"""What every storage engine must do. A new method of the protocol gets a case here."""

import json
import threading
from datetime import UTC, datetime, timedelta, timezone

import pytest

from memr3.core.errors import StoreError
from memr3.core.filters import Filter
from memr3.core.messages import Message
from memr3.core.times import instant
from memr3.memory.storage import open_storage
from memr3.memory.storage.protocol import (
    PART_BITS,
    TAKEN_BACK,
    ApiKey,
    CannotWriteError,
    NewRecord,
    Session,
    Strength,
)

ALL = Filter()
LONG = " ".join(f"Sentence number {n} is about the harbour at dawn." for n in range(400))
ODD = "a\x00b \\0 \x01\x02 %s $1 ' \" {x,} \t\n\r \\N é 猫 🐈"
# Code point order, which no language's collation gives.
ORDERED = ["A", "B", "Z z", "_", "a", "a\x00", "a\x01", "a\x02", "a b", "ab", "é", "\uff5e", "🐈"]


def day(number, microsecond=0):
    return datetime(2024, 1, number, 0, 0, 0, microsecond, UTC)


@pytest.fixture
def storage(location):
    opened = open_storage(location)
    yield opened
    opened.close()


def add(storage, name, *messages):
    """Return the user, and the keys of the messages. A string is both a text and its id."""
    batch = [Message(m, m) if isinstance(m, str) else m for m in messages]
    with storage.write() as tx:
        tx.add_messages(tx.ensure_user(name), batch)
        user = tx.user(name)
        keys = tx.keys_by_id(user, [m.id for m in batch])
    return user, [keys[m.id] for m in batch]


def read(storage, method, *arguments, **options):
    with storage.read() as snapshot:
        return getattr(snapshot, method)(*arguments, **options)


def write(storage, method, user, *arguments):
    with storage.write() as tx:
        getattr(tx, method)(tx.user(user.name), *arguments)


def whole(*messages):
    return [key << PART_BITS for key in messages]


def postings(storage, user, *terms):
    found = read(storage, "postings", user, terms)
    return {term: sorted(keys.tolist()) for term, keys in found.items()}


def test_settings(storage):
    assert read(storage, "setting", "colour") is None
    for value in ("red", ODD):
        with storage.write() as tx:
            tx.save_setting("colour", value)
        assert read(storage, "setting", "colour") == value


def test_marks_are_one_users_and_only_one_kind_keeps_that_user(storage):
    (ana, keys), (ben, _) = add(storage, "ana", "hello"), add(storage, "ben", "hello")
    write(storage, "save_marks", ana, "colour", {"a": ODD, "b": "", "c": "red"})
    write(storage, "save_marks", ana, "colour", {"c": None, "d": None})
    write(storage, "save_marks", ana, TAKEN_BACK, {"a": "[]"})
    assert read(storage, "marks", ana, "colour") == {"a": ODD, "b": ""}
    assert read(storage, "marks", ana, "colour", ["b", "z"]) == {"b": ""}
    assert read(storage, "mark_kinds", ana) == ["colour", TAKEN_BACK]
    assert read(storage, "marks", ben, "colour") == {}
    write(storage, "delete_messages", ana, keys)
    write(storage, "drop_user_if_empty", ana)
    assert [user.name for user in read(storage, "users")] == ["ben"]
    assert [user.name for user in read(storage, "users", with_empty=True)] == ["ana", "ben"]
    write(storage, "save_marks", ana, TAKEN_BACK, {"a": None})
    write(storage, "save_answer", ana, "stamp", "digest", "answer", 5)
    write(storage, "drop_user_if_empty", ana)
    assert read(storage, "answer", ana, "stamp", "digest") is None
    assert (read(storage, "user", "ana"), read(storage, "mark_kinds", ana)) == (None, [])


def test_api_keys(storage):
    keys = [ApiKey(1, ODD, "then", "a"), ApiKey(2, None, "now", "b")]
    with storage.write() as tx:
        tx.save_api_keys(keys[::-1])
        assert tx.api_keys() == keys
        tx.save_api_keys([revoked := keys[1]._replace(is_revoked=True)])
    assert read(storage, "api_keys", "b") == [revoked]


def test_users_come_by_name_and_a_key_is_never_used_again(storage):
    assert not read(storage, "has_users")
    assert read(storage, "user", "A") is None
    with storage.write() as tx:
        made = {name: tx.ensure_user(name) for name in reversed(ORDERED)}
        assert tx.ensure_user("A") == made["A"]
    assert read(storage, "has_users")
    assert read(storage, "users", with_empty=True) == [made[name] for name in ORDERED]
    write(storage, "drop_user_if_empty", made["A"])
    assert read(storage, "user", "A") is None
    assert add(storage, "A", "hello")[0].key > max(user.key for user in made.values())


def test_a_user_stays_while_a_message_or_a_record_does(storage):
    ana, keys = add(storage, "ana", "hello")
    write(storage, "drop_user_if_empty", ana)
    write(storage, "add_records", ana, [NewRecord("fact", "{}", [])])
    write(storage, "delete_messages", ana, keys)
    write(storage, "drop_user_if_empty", ana)
    write(storage, "delete_records", ana, [r.key for r in read(storage, "records", ana, "fact")])
    write(storage, "drop_user_if_empty", ana)
    assert read(storage, "users") == []


@pytest.mark.parametrize(
    "odd", [ODD, "".join(map(chr, range(0x4E00, 0x5E00)))], ids=["odd", "long"]
)
def test_a_message_comes_back_as_it_was_given(storage, odd):
    time = datetime(2024, 1, 2, 3, 4, 5, 678901, timezone(timedelta(hours=-7)))
    user, [key, bare] = add(storage, odd, Message(odd, odd, odd, time, odd, {odd: [1, odd]}), "x")
    assert user.name == odd
    found = read(storage, "messages_by_key", user, [key, bare, bare + 1])
    assert found[key][:-1] == (key, odd, odd, odd, time.isoformat(), instant(time), odd)
    assert json.loads(found[key].metadata) == {odd: [1, odd]}
    assert found[bare] == (bare, "x", "x", None, None, None, None, None)
    assert len(found) == 2
    assert read(storage, "keys_by_id", user, [odd, odd[:1], odd[:-1]]) == {odd: key}
    assert read(storage, "message_keys", user, Filter(session=odd, speaker=odd)) == [key]
    assert read(storage, "message_keys", user, Filter(session=odd[:-1])) == []
    assert read(storage, "messages", user, Filter(session=odd), 5) == [found[key]]
    assert read(storage, "passage_features", user, 0, 1)[0][1:4] == (odd, odd, instant(time))


TIMES = [day(3), None, day(1), day(3), None, day(3, 1), day(2), day(3), None, day(1), day(5)]
FILTERS = [
    ALL,
    Filter(session="s1"),
    Filter(sessionless=True),
    Filter(speaker="p0"),
    Filter(since=instant(day(2))),
    Filter(until=instant(day(3))),
    Filter(session="s2", since=instant(day(3)), until=instant(day(3, 1))),
]


def keeps(within, message):
    at = message.instant
    return (
        within.session in (None, message.session)
        and not (within.sessionless and message.session)
        and within.speaker in (None, message.speaker)
        and (within.since is None or (at is not None and at >= within.since))
        and (within.until is None or (at is not None and at <= within.until))
    )


@pytest.mark.parametrize("backwards", [False, True])
def test_a_page_follows_any_message_in_spoken_order(storage, backwards):
    batch = [
        Message("hello", str(n), f"p{n % 2}", time, f"s{n % 3}" if n % 3 else None)
        for n, time in enumerate(TIMES)
    ]
    add(storage, "other", *batch)
    user, keys = add(storage, "ana", *batch)
    with storage.read() as snapshot:
        stored = snapshot.messages_by_key(user, keys).values()
        spoken = sorted(stored, key=lambda m: (m.instant or 0, m.key), reverse=backwards)
        for within in FILTERS:
            kept = sorted(m.key for m in spoken if keeps(within, m))
            assert kept
            assert snapshot.message_keys(user, within) == kept
            for start, after in enumerate([None, *spoken]):
                rest = [m for m in spoken[start:] if keeps(within, m)]
                for limit in (1, 3, 100):
                    page = snapshot.messages(user, within, limit, after, backwards=backwards)
                    assert page == rest[:limit]


def test_sessions_come_by_first_time_then_name_and_speakers_by_name(storage):
    east = datetime(2024, 1, 2, 1, tzinfo=timezone(timedelta(hours=9)))
    user, _ = add(
        storage,
        "ana",
        *(Message("hello", f"m{name}", name, day(9), name) for name in reversed(ORDERED)),
        Message("hello", "1", None, day(2), "trip"),
        Message("hello", "2", None, east, "trip"),
        Message("hello", "3", None, None, "trip"),
        Message("hello", "4", None, None, "untimed"),
        Message("hello", "5", None, day(9), None),
    )
    sessions = read(storage, "sessions", user)
    assert sessions == [
        Session("untimed", 1, None, None),
        Session("trip", 3, east, day(2)),
        *(Session(name, 1, day(9), day(9)) for name in [None, *ORDERED]),
    ]
    assert sessions[1].first.utcoffset() == timedelta(hours=9)
    assert read(storage, "speakers", user) == ORDERED


def test_a_long_message_has_parts(storage):
    user, [short, long] = add(storage, "ana", "hello", Message(f"\x00 {LONG}", "long", "Ana"))
    features = read(storage, "passage_features", user, 0, 1000)
    keys = [row[0] for row in features]
    assert len(keys) > 3
    assert keys == [*whole(short), *((long << PART_BITS) + n for n in range(1, len(keys)))]
    assert all(row[2] == "Ana" and row[4] > 0 for row in features[1:])
    assert read(storage, "passage_features", user, keys[1], 2) == features[2:4]
    assert read(storage, "last_passage", user) == keys[-1]
    last, first, hello = read(storage, "passages", user, [keys[-1], keys[-1] + 1, keys[1], keys[0]])
    assert (last.key, first.key, hello.text) == (keys[-1], keys[1], "hello")
    assert first.text.startswith("\x00 Sentence number 0 ")
    assert last.text.endswith("399 is about the harbour at dawn.")
    assert last.message.text == f"\x00 {LONG}"
    assert postings(storage, user, "399") == {"399": [keys[-1]]}


def test_postings_terms_and_phrases(storage):
    user, keys = add(storage, "ana", "red fox red", "fox red", "?!", "big red fox")
    a, b, empty, c = whole(*keys)
    [d] = whole(*add(storage, "ana", "bored foxglove, red")[1])
    assert postings(storage, user, "red", "big", "re", "none") == {
        "red": [a, a, b, c, d],
        "big": [c],
        "re": [],
        "none": [],
    }
    assert read(storage, "postings", user, []) == {}
    terms = read(storage, "terms", user, [a, empty, a + 1])
    assert terms == {a: ["red", "fox", "red"], empty: []}
    assert read(storage, "phrase", user, ["red", "fox"]).tolist() == [a, c]
    assert read(storage, "phrase", user, ["red", "fox"], 1).tolist() == [a]
    assert read(storage, "phrase", user, ["red"]).tolist() == [a, b, c, d]
    assert read(storage, "phrase", user, ["big", "fox"]).tolist() == []
    assert sorted(read(storage, "vocabulary", user)) == ["big", "bore", "fox", "foxglov", "red"]


def test_postings_follow_many_adds_deletions_and_corrections(storage):
    user, keys = add(storage, "ana", *(f"fox {n}" for n in range(700)))
    for n in range(700, 740):
        keys += add(storage, "ana", *(f"fox {n} {m}x" for m in range(9)))[1]
    write(storage, "delete_messages", user, keys[5::7])
    write(storage, "replace_text", user, keys[3], "owl 4")
    kept = sorted(set(keys) - {keys[3], *keys[5::7]})
    assert postings(storage, user, "fox", "owl", "3", "4", "5") == {
        "fox": whole(*kept),
        "owl": whole(keys[3]),
        "3": [],
        "4": whole(keys[3], keys[4]),
        "5": [],
    }
    assert read(storage, "phrase", user, ["owl", "4"]).tolist() == whole(keys[3])


def test_vectors_and_the_backlog(storage):
    ana, keys = add(storage, "ana", "one", "two", "three")
    _, other = add(storage, "bo", "four")
    a, b, c = whole(*keys)
    assert read(storage, "backlog") == {"ana": [a, b, c], "bo": whole(*other)}
    with storage.write() as tx:
        assert tx.claim(tx.user("ana"), [c, a]) == [c, a]
    write(storage, "add_vectors", ana, {c: b"\0c", a: b"\0a"}, {})
    write(storage, "add_vectors", ana, {a: b"\0z"}, {})
    assert read(storage, "vectors", ana, 0, 10) == [(a, b"\0a"), (c, b"\0c")]
    assert read(storage, "vectors", ana, 0, 1) == [(a, b"\0a")]
    assert read(storage, "vectors", ana, a, 10) == [(c, b"\0c")]
    assert read(storage, "unembedded", ana, [c, b, a]) == [b]
    write(storage, "add_vectors", ana, {b: b"\0b"}, {})
    assert read(storage, "backlog") == {"bo": whole(*other)}
    write(storage, "replace_text", ana, keys[0], "uno")
    assert read(storage, "backlog")["ana"] == [a]
    with storage.write() as tx:
        tx.drop_vectors()
    assert read(storage, "unembedded", ana, [c, a, b]) == [c, a, b]
    assert read(storage, "backlog")["ana"] == [a, b, c]


def test_the_latest_holders_of_a_term(storage):
    ana, keys = add(storage, "ana", "owl", "owl owl", "hen", "owl hen")
    add(storage, "bo", "owl")
    found = read(storage, "latest_holders", ana, ["owl", "hen", "fox"], 2)
    _, b, c, d = whole(*keys)
    expected = {"owl": [b, d], "hen": [c, d], "fox": []}
    assert {term: its.tolist() for term, its in found.items()} == expected


def test_token_keys_go_with_their_vector(storage):
    ana, keys = add(storage, "ana", "one", "two", "three", "four", "five")
    bo, _ = add(storage, "bo", "six")
    a, b, c, d, e = passages = whole(*keys)
    write(storage, "add_vectors", ana, dict.fromkeys([a, b, c, d], b"\0v"), {})
    write(storage, "add_vectors", ana, {}, {a: b"\0a", b: b"", c: b"c"})
    write(storage, "add_vectors", ana, {}, {a: b"other"})
    assert read(storage, "token_keys", ana, [b, a, e]) == {a: b"\0a", b: b""}
    assert read(storage, "without_token_keys", ana) == [d]
    assert read(storage, "token_keys", bo, passages) == {}
    write(storage, "replace_text", ana, keys[0], "uno")
    write(storage, "delete_messages", ana, [keys[1]])
    storage.rebuild_index()
    assert read(storage, "token_keys", ana, passages) == {c: b"c"}
    with storage.write() as tx:
        tx.drop_vectors()
    assert read(storage, "token_keys", ana, passages) == {}


def test_records(storage):
    user, [a, b] = add(storage, "ana", Message("one", ODD, session=ODD), "two")
    made = [
        NewRecord("fact", "1", [b, a, b]),
        NewRecord("day", "2", [b]),
        NewRecord("fact", "3", []),
    ]
    write(storage, "add_records", user, made)
    first, second = read(storage, "records", user, "fact")
    [summary] = read(storage, "records", user, "day")
    assert first[1:] == ("1", [(a, ODD, ODD), (b, "two", None)])
    assert second[1:] == ("3", [])
    assert read(storage, "records", user, "fact", first.key) == [second]
    assert read(storage, "record_counts", user) == {
        "fact": (2, second.key),
        "day": (1, summary.key),
    }
    assert read(storage, "records_drawn_from", user, [b]) == {first.key: "fact", summary.key: "day"}
    write(storage, "delete_records", user, [first.key, second.key])
    assert read(storage, "records_drawn_from", user, [a]) == {}
    write(storage, "add_records", user, made[:1])
    assert read(storage, "records", user, "fact")[0].key > second.key


def test_strengths(storage):
    user, [a, b, c] = add(storage, "ana", "one", "two", "three")
    write(storage, "save_strengths", user, {a: Strength(1, 5.0), b: Strength(pinned=True)})
    write(storage, "save_strengths", user, {a: Strength(2, 1e9 + 0.123456)})
    both = {a: Strength(2, 1e9 + 0.123456), b: Strength(0, None, True)}
    assert read(storage, "strengths", user, None) == both
    assert read(storage, "strengths", user, [b, c]) == {b: both[b]}
    assert read(storage, "strengths", user, []) == {}


def test_only_the_newest_answers_of_one_stamp_are_kept(storage):
    user, _ = add(storage, "ana", "one")

    def kept(stamp):
        return [read(storage, "answer", user, stamp, digest) for digest in "abc"]

    for digest in "abac":
        write(storage, "save_answer", user, "old", digest, digest.upper(), 2)
    assert (kept("old"), kept("new")) == (["A", None, "C"], [None] * 3)
    write(storage, "save_answer", user, "new", "b", "B", 2)
    assert (kept("old"), kept("new")) == ([None] * 3, [None, "B", None])
    write(storage, "drop_answers", user)
    assert kept("new") == [None] * 3


def furnished(storage, name):
    """A user with two messages, each with everything that can be drawn from one."""
    user, keys = add(storage, name, Message("red fox", "a", "Ana", day(1), "s"), "red owl")
    write(storage, "add_vectors", user, dict.fromkeys(whole(*keys), b"\0\1"), {})
    write(storage, "add_records", user, [NewRecord("fact", "{}", [key]) for key in keys])
    write(storage, "save_strengths", user, dict.fromkeys(keys, Strength(1)))
    write(storage, "save_answer", user, "stamp", "digest", "answer", 5)
    return read(storage, "user", name), keys


def everything(storage, name):
    with storage.read() as s:
        user = s.user(name)
        return {
            "user": user,
            "messages": s.messages(user, ALL, 100),
            "features": s.passage_features(user, 0, 100),
            "postings": sorted(s.postings(user, ["red"])["red"].tolist()),
            "vectors": s.vectors(user, 0, 100),
            "records": s.records(user, "fact"),
            "strengths": s.strengths(user, None),
            "answer": s.answer(user, "stamp", "digest"),
        }


def test_deleting_takes_all_that_was_drawn_from_a_message(storage):
    user, [gone, kept] = furnished(storage, "ana")
    with storage.write() as tx:
        tx.delete_messages(tx.user("ana"), [gone])
        tx.mark_for_erasure()
    storage.erase()
    left = everything(storage, "ana")
    assert left.pop("answer") is None
    assert {len(rows) for name, rows in left.items() if name != "user"} == {1}
    assert (left["postings"], list(left["strengths"])) == (whole(kept), [kept])
    write(storage, "delete_messages", user, [kept])
    assert read(storage, "last_passage", user) is None
    assert add(storage, "ana", "again")[1][0] > kept


def test_replacing_text_keeps_the_message_and_its_strength(storage):
    user, [key, other] = furnished(storage, "ana")
    write(storage, "replace_text", user, key, "blue\x00jay")
    left = everything(storage, "ana")
    assert left["messages"][1][:4] == (key, "a", "blue\x00jay", "Ana")
    assert left["features"][0][:4] == (*whole(key), "s", "Ana", instant(day(1)))
    assert left["postings"] == [passage for passage, _ in left["vectors"]] == whole(other)
    assert (len(left["records"]), len(left["strengths"]), left["answer"]) == (1, 2, None)


def test_retiming_keeps_vectors_and_deletes_records(storage):
    user, [key, other] = furnished(storage, "ana")
    write(storage, "retime", user, {key: day(7)})
    left = everything(storage, "ana")
    assert left["messages"][1][4:6] == (day(7).isoformat(), instant(day(7)))
    assert [row[3] for row in left["features"]] == [instant(day(7)), None]
    assert [record.sources[0].key for record in left["records"]] == [other]
    assert len(left["vectors"]) == 2


def test_a_relabelled_message_is_ranked_by_its_new_speaker_and_session(storage):
    user, [key, _] = furnished(storage, "ana")
    with storage.write() as tx:
        tx.relabel(user, tx.messages_by_key(user, [key])[key], "Cy", "later")
        assert tx.message_keys(user, Filter(session="later", speaker="Cy")) == [key]
    assert everything(storage, "ana")["features"][0][1:3] == ("later", "Cy")


CHANGES = {  # whether the revision and the epoch rise
    "add_messages": (lambda key: [[Message("new", "new")]], True, False),
    "add_vectors": (lambda key: [{key << PART_BITS: b"\0\2"}, {}], True, False),
    "add_records": (lambda key: [[NewRecord("fact", "{}", [key])]], True, False),
    "delete_records": (lambda key: [[10**6]], True, False),
    "retime": (lambda key: [{key: day(2)}], True, True),
    "replace_text": (lambda key: [key, "new"], True, True),
    "delete_messages": (lambda key: [[key]], True, True),
    "save_strengths": (lambda key: [{key: Strength(9)}], False, False),
    "save_answer": (lambda key: ["new", "digest", "answer", 5], False, False),
    "drop_answers": (lambda key: [], False, False),
}


@pytest.mark.parametrize("method", CHANGES)
def test_a_change_moves_its_users_revision_and_touches_no_other_user(storage, method):
    arguments, *rises = CHANGES[method]
    before, keys = furnished(storage, "ana")
    furnished(storage, "bo")
    other = everything(storage, "bo")
    write(storage, method, before, *arguments(keys[0]))
    after = read(storage, "user", "ana")
    assert [after.revision > before.revision, after.epoch > before.epoch] == rises
    assert everything(storage, "bo") == other


def test_one_user_reads_nothing_of_another(storage):
    _, keys = furnished(storage, "ana")
    with storage.write() as tx:
        bo = tx.ensure_user("bo")
    assert [name for name, rows in everything(storage, "bo").items() if rows] == ["user"]
    with storage.read() as s:
        assert not s.messages_by_key(bo, keys)
        assert not s.keys_by_id(bo, ["a"])
        assert not s.message_keys(bo, ALL)
        assert not s.passages(bo, whole(*keys))
        assert not s.terms(bo, whole(*keys))
        assert not s.phrase(bo, ["red", "fox"]).size
        assert s.vocabulary(bo) == []
        assert not s.records_drawn_from(bo, keys)
        assert not s.record_counts(bo)
        assert not s.strengths(bo, keys)
        assert s.sessions(bo) == s.speakers(bo) == []


def test_rebuilding_keeps_the_data_and_dropping_vectors_starts_an_epoch(storage):
    user, _ = furnished(storage, "ana")
    before = everything(storage, "ana")
    storage.rebuild_index()
    after = everything(storage, "ana")
    assert after | {"user": user, "answer": "answer"} == before
    with storage.write() as tx:
        tx.drop_vectors()
    assert user.epoch < after["user"].epoch < read(storage, "user", "ana").epoch


@pytest.mark.parametrize("raises", [False, True])
def test_a_transaction_that_ends_badly_leaves_nothing(storage, raises):
    _, keys = furnished(storage, "ana")
    before = everything(storage, "ana")
    try:
        with storage.write() as tx:
            tx.save_setting("colour", "red")
            tx.add_messages(tx.ensure_user("bo"), [Message("new", "new")])
            tx.delete_messages(tx.user("ana"), keys)
            assert tx.message_keys(tx.user("ana"), ALL) == []
            if raises:
                raise KeyError
            tx.rollback()
    except KeyError:
        assert raises
    assert everything(storage, "ana") == before
    assert read(storage, "user", "bo") is read(storage, "setting", "colour") is None


def test_a_snapshot_stands_still_and_waits_for_no_writer(storage, location):
    user, keys = add(storage, "ana", "one")
    other = open_storage(location)
    with storage.read() as snapshot:
        assert snapshot.user("ana") == user
        with other.write() as tx:
            tx.add_messages(tx.user("ana"), [Message("two", "two")])
            assert snapshot.message_keys(user, ALL) == keys
        assert (snapshot.user("ana"), snapshot.message_keys(user, ALL)) == (user, keys)
    assert len(read(storage, "message_keys", user, ALL)) == 2
    other.close()


@pytest.mark.parametrize("name", ["ana", "new"])
def test_a_user_has_one_writer_at_a_time(storage, location, name):
    add(storage, "ana", "one")
    other = open_storage(location)
    with storage.write() as tx:
        tx.ensure_user(name)
        with pytest.raises(CannotWriteError, match="still using"), other.write(0.05) as second:
            second.ensure_user(name)
    other.close()


def test_one_users_keys_rise_in_the_order_of_their_commits(storage):
    user, seen = add(storage, "ana", "first")
    seen = whole(*seen)

    def writer(number):
        for n in range(15):
            add(storage, "ana", f"{number} {n}")

    threads = [threading.Thread(target=writer, args=(n,)) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        while True:
            is_over = not thread.is_alive()
            seen += [row[0] for row in read(storage, "passage_features", user, seen[-1], 100)]
            if is_over:
                break
    assert len(seen) == 46


def test_a_closed_store_says_so(storage):
    storage.close()
    with pytest.raises(StoreError, match="closed"):
        read(storage, "users")
