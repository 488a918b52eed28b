"""A plain function `(query, k)` as a backend."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from memr3.backends.protocol import FILTERS, refuse_filters
from memr3.errors import InputError
from memr3.types import Request


def accepted(function: Callable[..., Any], names: Iterable[str]) -> tuple[str, ...]:
    """Those of `names` that the function declares. `**kwargs` is no promise to honour them."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return ()
    return tuple(name for name in names if name in parameters)


class FunctionBackend:
    """It gets `exclude` and each filter only if it has a parameter of that name."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"the function {getattr(function, '__name__', type(function).__name__)}"
        self._function = function
        self._options = accepted(function, (*FILTERS, "exclude"))
        self._k_by_name = bool(accepted(function, ["k"]))
        _check_signature(function, self.name, self._k_by_name)
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        ):
            self.aretrieve = self._call
        else:
            self.retrieve = self._call

    def _call(self, request: Request) -> Any:
        refuse_filters(request, self.name, self._options)
        options = {name: getattr(request, name) for name in self._options}
        options = {name: value for name, value in options.items() if value is not None}
        k = request.k if "exclude" in options else request.k + len(request.exclude)
        if self._k_by_name:
            return self._function(request.query, k=k, **options)
        return self._function(request.query, k, **options)


def _check_signature(function: Callable[..., Any], name: str, k_by_name: bool) -> None:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    try:
        signature.bind_partial("", k=1) if k_by_name else signature.bind_partial("", 1)
    except TypeError:
        raise InputError(
            f"{name} takes {signature}. A backend function takes (query, k)."
        ) from None
