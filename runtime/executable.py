"""What every backend gives: something that runs on buffers."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from edgewise.ir.core import Function
from edgewise.ir.interpreter import interpret
from edgewise.runtime import memory

Buffer: TypeAlias = Any
"""A NumPy array, or one of jaxlib's on a device. `np.asarray` reads both."""

Journal: TypeAlias = list[Any]
"""What the steps of a run have given so far, of those that cannot be repeated.

An executable that consumes arguments takes one in `run`. If that raises and the journal is not
empty, `resume(journal)` gives the results.
"""


def once(journal: Journal, step: int, function: Callable[[Any], Any], argument: Any) -> Any:
    """`function` is compiled code. C stores its result, so no signal's handler can come between."""
    if len(journal) == step:
        journal.extend(map(function, (argument,)))
    return journal[step]


class Executable(Protocol):
    def run(self, buffers: Sequence[Buffer]) -> list[Buffer]:
        """The caller has checked the types. It may change its NumPy arrays once this returns."""


class Interpreted:
    """The `reference` backend. It runs the traced IR, so no pass or lowering can affect it."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def run(self, buffers: Sequence[Buffer]) -> list[Buffer]:
        try:
            return [np.array(result, order="C") for result in interpret(self._function, buffers)]
        except MemoryError as error:
            raise memory.exhausted(error) from None
