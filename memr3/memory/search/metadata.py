"""The metadata that `where` asks about, as columns beside a user's corpus."""

import json
from collections.abc import Hashable, Iterable
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memr3.memory import snippets
from memr3.memory.storage.protocol import PART_BITS, Keys, Snapshot, User
from memr3.where import COMPARISONS, Condition, as_number, value_at

_MOST_COLUMNS = 16


class MetadataColumns:
    """A key's column is read on its first use, and then follows appends."""

    def __init__(self) -> None:
        self._columns: dict[tuple[str, ...], _Column] = {}  # the most recently used last

    def meeting(
        self, condition: Condition, snapshot: Snapshot, user: User, passages: Keys
    ) -> NDArray[np.bool_]:
        column = self._columns.pop(condition.path, None) or _Column()
        if len(new := passages[len(column.codes) :] >> PART_BITS):
            keys, places = np.unique(new, return_inverse=True)
            messages = snippets.by_key(snapshot, user, keys.tolist())
            found = {m.key: value_at(snippets.metadata_of(m), condition.path) for m in messages}
            column.extend(map(found.get, keys.tolist()), places)
        if len(self._columns) >= _MOST_COLUMNS:
            del self._columns[next(iter(self._columns))]
        self._columns[condition.path] = column
        return column.accepted(condition)[column.codes]


class _Column:
    """Each row has the code of its value, so that a condition is tested once for each value."""

    def __init__(self) -> None:
        self.codes: NDArray[np.intp] = np.empty(0, np.intp)
        self._values: list[Any] = []
        self._numbers: NDArray[np.float64] = np.empty(0)
        self._code_of: dict[Hashable, int] = {}

    def extend(self, values: Iterable[Any], places: NDArray[np.intp]) -> None:
        """Add a row for each of `places`, which point into `values`."""
        codes = np.array([*map(self._code, values)], np.intp)
        self.codes = np.concatenate([self.codes, codes[places]])
        new = [*map(as_number, self._values[len(self._numbers) :])]
        self._numbers = np.concatenate([self._numbers, new])

    def accepted(self, condition: Condition) -> NDArray[np.bool_]:
        """`Condition.accepts` for each value, with no loop over them where that can be avoided."""
        _, operator, operand = condition
        operands = operand if operator == "$in" else [operand]
        if operator in COMPARISONS:
            if not isnan(bound := as_number(operand)):
                return np.asarray(COMPARISONS[operator](self._numbers, bound))
        elif all(isinstance(one, Hashable) for one in operands):
            equal = np.zeros(len(self._values), bool)
            equal[[self._code_of[one] for one in operands if one in self._code_of]] = True
            return ~equal if operator == "$ne" else equal
        return np.array([*map(condition.accepts, self._values)], bool)

    def _code(self, value: Any) -> int:
        name = (json.dumps(value),) if isinstance(value, list | dict) else value
        if name not in self._code_of:
            self._code_of[name] = len(self._values)
            self._values.append(value)
        return self._code_of[name]
