"""The reader's small networks, in NumPy. eval/tuning/train.py fits their weights."""

from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memr3.models.encoders import Vector

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
REACH = 2  # turns on each side that the LSTM reads
_ROWS_AT_ONCE = 64  # BLAS gives a larger product to threads, which stall on a busy machine

Features = Mapping[str, ArrayLike]  # each has a value for every row, or one for all


class Network:
    """Several seeds of one network, run side by side. Each weight's first axis is the seed."""

    def __init__(self, name: str) -> None:
        with np.load(WEIGHTS_FILE) as file:
            own = {key.partition(".")[2]: file[key] for key in file if key.startswith(f"{name}.")}
        self._names = {key: own.pop(key).tolist() for key in ("inputs", "turn_inputs")}
        self._weights = {key: values.astype(np.float32) for key, values in own.items()}

    def __call__(
        self,
        features: Features,
        count: int,
        turns: Features | None = None,
        windows: NDArray[np.intp] | None = None,
    ) -> Vector:
        """Log odds for `count` rows. Each column of `windows` picks a row's stretch of `turns`."""
        inputs = self._scaled("inputs", features, count)
        hidden = self._dense("features", inputs)
        if self._names["turn_inputs"] and turns is not None and windows is not None:
            steps = self._scaled("turn_inputs", turns, int(windows.max()) + 1)
            hidden += self._lstm(steps, windows) @ self._weights["context.weight"]
        odds = self._dense("output", np.tanh(hidden)) + inputs @ self._weights["direct.weight"]
        return np.asarray(odds[..., 0].mean(axis=0))

    def _scaled(self, name: str, features: Features, count: int) -> Vector:
        mean, spread = self._weights[f"{name}.scale"]
        scaled: Vector = (table(features, self._names[name], count) - mean) / spread
        return scaled

    @np.errstate(over="ignore")  # a gate is then shut
    def _lstm(self, steps: Vector, windows: NDArray[np.intp]) -> Vector:
        """Read each window from both ends to its middle. Return the last states, side by side.

        The axes are the end, the seed, the unit and the row, so that each gate lies in one piece.
        """
        by_input, by_state, bias = self._gates
        size = by_state.shape[-1]
        state = cell = np.zeros(1, np.float32)
        for at in range(REACH + 1):
            gates = by_input @ steps[windows[[at, -1 - at]]].mT[:, None] + bias
            if at:
                gates += by_state @ state
            np.exp(gates, out=gates)  # several times faster than tanh
            np.divide(1, np.add(gates, 1, out=gates), out=gates)
            new, keep, write, show = (gates[..., n * size : (n + 1) * size, :] for n in range(4))
            cell = keep * cell + write * (2 * new - 1)
            state = show * (2 / (1 + np.exp(-2 * cell)) - 1)
        return np.asarray(np.concatenate(state, axis=1).mT)

    @cached_property
    def _gates(self) -> list[Vector]:
        """The LSTM's weights, scaled so that 1 / (1 + exp(x)) is a gate, or (1 + tanh) / 2."""
        both = [
            np.array([self._weights[f"{end}{part}"] for end in ("ahead", "back")])
            for part in (".weight", "_state.weight", ".bias")
        ]
        both[2] = both[2][:, :, None]
        scale = np.repeat(np.array([-2, -1, -1, -1], np.float32), both[1].shape[-2])
        return [np.ascontiguousarray((weights * scale).mT) for weights in both]

    def _dense(self, name: str, x: Vector) -> Vector:
        weights, starts = self._weights[f"{name}.weight"], range(0, x.shape[-2], _ROWS_AT_ONCE)
        parts = [x[..., start : start + _ROWS_AT_ONCE, :] @ weights for start in starts]
        return np.asarray(np.concatenate(parts, axis=-2) + self._weights[f"{name}.bias"][:, None])


network = cache(Network)


def table(features: Features, names: list[str], count: int) -> Vector:
    """A row for each of `count` items, with a column for each name."""
    columns = np.empty((len(names), count), np.float32)
    for column, name in zip(columns, names, strict=True):
        column[:] = features[name]
    return columns.T


def sigmoid(x: Vector) -> Vector:
    result: Vector = 0.5 + 0.5 * np.tanh(0.5 * x)
    return result
