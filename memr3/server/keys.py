"""API keys. They live in the store's settings, so all servers on a store share them."""

import hashlib
import hmac
import json
import re
import secrets
from datetime import UTC, datetime
from typing import NamedTuple

from memr3.errors import InputError
from memr3.memory.storage.protocol import Snapshot, Storage

_COUNT, _LOCK = "api_keys", "api_keys_lock"
_FORM = re.compile(r"memr3_([0-9]{1,9})_[0-9a-f]{48}")


class Key(NamedTuple):
    id: int
    user: str | None  # None for an admin key
    created: str
    digest: str


class Keys:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def add(self, user: str | None) -> str:
        """Return a new key, which cannot be had again. With no user, it covers all users."""
        with self._storage.write() as tx:
            tx.save_setting(_LOCK, "")  # others who add a key wait here until this one commits
            id_ = _count(tx) + 1
            secret = f"memr3_{id_}_{secrets.token_hex(24)}"
            key = Key(id_, user, datetime.now(UTC).isoformat(timespec="seconds"), _digest(secret))
            tx.save_setting(_COUNT, str(id_))
            tx.save_setting(f"api_key:{id_}", json.dumps(key._asdict()))
        return secret

    def find(self, secret: str) -> Key | None:
        """Return the key if it is valid now. Nothing is cached, so a revocation holds at once."""
        if not (form := _FORM.fullmatch(secret)):
            return None
        with self._storage.read() as snapshot:
            key = _load(snapshot, int(form[1]))
        return key if key and hmac.compare_digest(key.digest, _digest(secret)) else None

    def all(self) -> list[Key]:
        with self._storage.read() as snapshot:
            return [key for n in range(_count(snapshot)) if (key := _load(snapshot, n + 1))]

    def revoke(self, given: str) -> Key:
        """Revoke a key, given its id or the key itself, and return what it was."""
        is_id = re.fullmatch("[0-9]{1,9}", given)
        id_ = int(given) if is_id else (found.id if (found := self.find(given)) else 0)
        with self._storage.write() as tx:
            if (key := _load(tx, id_)) is None:
                raise InputError("the store has no such key. See the ids with: memr3 keys list")
            tx.save_setting(f"api_key:{id_}", "")
        return key


def _count(snapshot: Snapshot) -> int:
    return int(snapshot.setting(_COUNT) or 0)


def _load(snapshot: Snapshot, id_: int) -> Key | None:
    stored = snapshot.setting(f"api_key:{id_}")
    return Key(**json.loads(stored)) if stored else None


def _digest(secret: str) -> str:
    """A fast hash is enough, since a key has 192 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()
