"""What is fixed before a run starts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real

from memr3.core.arguments import whole_number
from memr3.core.errors import InputError

Hints = Callable[..., str | Iterable[str] | None]


@dataclass(frozen=True)
class Settings:
    k: int | None = None
    max_rounds: int = 5
    max_reflections: int = 1
    token_budget: int | None = None
    timeout: float | None = None
    time_budget: float | None = None
    hints: Hints | None = None
    mask: bool = True
    refine: bool = True
    paper: bool = False
    use_draft: bool = True  # the last reading may also word the answer
    is_reading_free: bool = False  # no chat model reads the snippets

    def __post_init__(self) -> None:
        for name, least in ("k", 1), ("max_rounds", 1), ("max_reflections", 0), ("token_budget", 1):
            if (value := getattr(self, name)) is not None or name.startswith("max_"):
                whole_number(value, name, least)
        for name in "timeout", "time_budget":
            value = getattr(self, name)
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 < value < 1e9):
                raise InputError(f"{name} is {value!r}. Give seconds, more than 0, or None.")
        if self.hints is not None and not callable(self.hints):
            raise InputError("hints must be a function from the question to extra search words.")

    @property
    def reads_on(self) -> bool:
        """Whether a run that is not sure spends all its tokens, as one search would."""
        return self.is_reading_free and self.mask and bool(self.token_budget) and not self.k

    @property
    def most_graph_steps(self) -> int:
        """Each search and reflection is followed by the Router; then comes the Answer."""
        return 2 * self.max_rounds * (1 + self.max_reflections) + 4
