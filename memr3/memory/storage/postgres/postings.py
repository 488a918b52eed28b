"""The word index.

A row for each word of each message would make a chat turn dear. So a user's newest passages are
searched by their own `terms`, and once there are enough of them they are posted together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial, reduce

import numpy as np

from memr3.memory.storage.postgres.link import Link, digest_of
from memr3.memory.storage.protocol import Keys, User

_SHORTEST_RUN, _LONGEST_RUN = 256, 20_000  # passages
_LONGEST_TERM = 500  # characters that surely fit an index entry
_UNPOSTED = """FROM passages WHERE user_key = $1
               AND key > (SELECT posted_through FROM users WHERE key = $1)"""


class WordIndex(Link):
    def postings(self, user: User, terms: Collection[str]) -> dict[str, Keys]:
        names = {_entry(term): term for term in terms}
        found: dict[str, list[bytes]] = {term: [] for term in terms}
        for name, keys, its_terms in self.rows(
            f"""SELECT term, passages, NULL FROM postings
                WHERE user_key = $1 AND term = ANY(string_to_array($2, ' '))
                UNION ALL SELECT NULL, int8send(key), terms {_UNPOSTED}
                AND terms COLLATE "C" LIKE ANY(string_to_array($3, ','))""",
            *(user.key, " ".join(names), ",".join(f"% {term} %" for term in found)),
        ):
            for term in its_terms.split() if its_terms else [names[name]]:
                if term in found:
                    found[term].append(keys)
        return {term: _unpacked(b"".join(parts)) for term, parts in found.items()}

    def latest_holders(self, user: User, terms: Collection[str], most: int) -> dict[str, Keys]:
        return {term: np.unique(keys)[-most:] for term, keys in self.postings(user, terms).items()}

    def terms(self, user: User, passages: Collection[int]) -> dict[int, list[str]]:
        query = "SELECT key, terms FROM passages WHERE user_key = $1 AND key = ANY($2)"
        return {key: terms.split() for key, terms in self.rows(query, user.key, [*passages])}

    def vocabulary(self, user: User) -> list[str]:
        rows = self.rows(
            f"""SELECT string_agg(term, ' ')
                FROM (SELECT DISTINCT term FROM postings WHERE user_key = $1) posted
                UNION ALL SELECT string_agg(terms, '') {_UNPOSTED}""",
            user.key,
        )
        return list({term for (terms,) in rows if terms for term in terms.split()})

    def phrase(self, user: User, terms: Sequence[str], limit: int | None = None) -> Keys:
        if not terms:
            return _unpacked(b"")
        holding_all = reduce(np.intersect1d, self.postings(user, terms).values())
        rows = self.rows(
            """SELECT key FROM passages WHERE user_key = $1 AND key = ANY($2)
               AND strpos(terms, $3) > 0 ORDER BY user_key, key LIMIT $4""",
            *(user.key, holding_all.tolist(), spaced(terms), limit),
        )
        return np.array([key for (key,) in rows], np.int64)

    def note_unposted(self, user: User, count: int) -> None:
        """A long import posts in long runs, which share rows among more passages."""
        if count >= _LONGEST_RUN:
            self._post_new(user)
        elif count >= _SHORTEST_RUN:
            self._before_commit[user.key] = partial(self._post_new, user)

    def _post_new(self, user: User) -> None:
        self._before_commit.pop(user.key, None)
        if rows := self.rows(f"SELECT key, terms {_UNPOSTED} ORDER BY key", user.key):
            self.post(user, rows)
            query = "UPDATE users SET posted_through = $2, unposted = 0 WHERE key = $1"
            self.rows(query, user.key, rows[-1][0])

    def post(self, user: User, passages: Iterable[tuple[int, str]]) -> None:
        """Add passages, given in the order of their keys and with their `terms`."""
        found: defaultdict[str, list[bytes]] = defaultdict(list)
        for key, terms in passages:
            packed = key.to_bytes(8)
            for term in terms.split():
                found[term].append(packed)
        self._save(user, ((_entry(term), b"".join(found[term])) for term in sorted(found)))

    def unpost(self, user: User, passages: dict[int, str]) -> None:
        """Take out passages, given with their `terms`."""
        terms = {_entry(term) for its_terms in passages.values() for term in its_terms.split()}
        rows = self.rows(
            """DELETE FROM postings WHERE user_key = $1 AND term = ANY(string_to_array($2, ' '))
               AND last >= $3 AND first <= $4 RETURNING term, passages""",
            *(user.key, " ".join(terms), min(passages), max(passages)),
        )
        gone, kept = np.array(sorted(passages)), []
        for term, packed in rows:
            keys = np.frombuffer(packed, ">i8")
            if rest := keys[gone.take(gone.searchsorted(keys), mode="clip") != keys].tobytes():
                kept.append((term, rest))
        if kept:
            self._save(user, kept)

    def _save(self, user: User, postings: Iterable[tuple[str, bytes]]) -> None:
        rows = (
            (user.key, int.from_bytes(keys[:8]), int.from_bytes(keys[-8:]), term, keys)
            for term, keys in postings
        )
        self.insert("postings", rows)


def spaced(terms: Iterable[str]) -> str:
    return f" {' '.join(terms)} "


def _entry(term: str) -> str:
    return term if len(term) <= _LONGEST_TERM else term[:_LONGEST_TERM] + digest_of(term)


def _unpacked(keys: bytes) -> Keys:
    return np.frombuffer(keys, ">i8").astype(np.int64)
