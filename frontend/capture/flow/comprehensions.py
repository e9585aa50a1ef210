"""A comprehension is a loop that appends to a list. `sum`, `max` and their kin then fold that."""

import collections
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from edgewise.frontend.capture.flow import lists
from edgewise.frontend.capture.flow.branches import guard, negated, truth
from edgewise.frontend.capture.flow.lists import TracedList
from edgewise.frontend.capture.flow.loops import Loop, PlainLoop
from edgewise.frontend.capture.flow.rows import alike, are_numbers
from edgewise.frontend.capture.flow.variables import BREAK, Variables
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import current_watch
from edgewise.frontend.core.control import scan
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.tracer import MutableTracer

_FEW = 32
"""So many items are folded one by one."""

handed = threading.local()
"""From one hook to the next, with none of the user's code in between."""


class Comprehension:
    def __init__(self, frame: FrameType, site: Site, iterable: Any, depth: int) -> None:
        self._watch, self._site, self._depth = current_watch(), site, depth
        self._variables = variables = Variables(frame)
        self._fold: Any = None
        self._items: Any = []
        self._last = {"decides": False}
        """For `any` and `all`: whether this iteration's item ends the loop."""
        self._loop = PlainLoop(variables, iterable)
        if watch := self._watch:
            self._items = lists.made(watch.conversion, [])
            self._loop = Loop(watch, variables, site, iterable)
            self._outer_scopes = len(watch.scopes)

    def __iter__(self) -> Iterator[tuple["Comprehension", Any]]:
        """No `with`: after an exception, this is closed only when it is collected."""
        for item in self._loop.__enter__():
            if self._watch and self._depth:
                self._watch.iterated(item, self._depth)
            yield from self._until_decided(item) if self._fold in (any, all) else [(self, item)]
        self._loop.__exit__()
        handed.items = [self._items]

    def _until_decided(self, item: Any) -> Iterator[tuple["Comprehension", Any]]:
        """As if the body ended in `if decides: break`."""
        assert self._watch is not None
        variables, conversion = self._variables, self._watch.conversion
        conversion.expressions.append(None)
        branch = guard(self._watch, variables, self._site)
        branch.__enter__()
        yield self, item
        variables.own[BREAK], self._last["decides"] = self._last["decides"], False
        variables.has_left = variables.own[BREAK] is True
        branch.__exit__(None, None, None)
        if branch.takes_second:
            with branch:
                pass
        conversion.expressions.pop()

    def gather(self, x: Any) -> None:
        scopes = self._watch.scopes[self._outer_scopes :] if self._watch else []
        if self._fold in (any, all):
            for scope in scopes:
                scope.reach(self._last)
                scope.item(self._last, "decides")
            self._last["decides"] = truth(x) if self._fold is any else negated(x)  # type: ignore[assignment]
            return
        for scope in scopes if type(self._items) is list else ():
            scope.reach(self._items)
            scope.grows(self._items)
        is_array = type(x) is np.ndarray or (type(x) is MutableTracer and not x._is_scalar)
        if self._fold is sum and is_array:  # Python adds it now, before it can change.
            with on_behalf_of(None):
                x = table.adapt(x.copy)()
        self._items.append(x)

    def folded(self, fn: Any, turns: Iterator[Any]) -> Any:
        """What to give `fn` in place of the generator expression, of which `turns` is left."""
        if not (self._watch and any(fn is x for x in (sum, min, max, list, any, all))):
            self._loop.stay_in_python()
            return (self._items.pop() for _ in turns if self._items)
        self._fold = fn
        collections.deque(turns, maxlen=0)
        items, decided = handed.items.pop(), self._loop.has_broken
        return [decided] if fn is any else [negated(decided)] if fn is all else items


def _as_array(items: Any) -> tuple[Any, bool] | None:
    """For what is too long to fold item by item. Also whether those are Python's numbers."""
    if type(items) is TracedList:
        return items.as_array(), all(items.weak_leaves)
    if type(items) is MutableTracer and items.ndim:
        is_long = not isinstance(items.shape[0], int) or items.shape[0] > _FEW
        return (items, False) if is_long else None
    if type(items) is list and len(items) > _FEW and (rows := alike(items)):
        return rows(), are_numbers(items)
    return None


def _sum(items: Any = None, start: Any = 0) -> Any:
    """In turn, as Python adds."""
    if (found := _as_array(items)) is None:
        return NotImplemented
    array, is_weak = found
    return scan(lambda total, x: (total + MutableTracer(x._value, is_weak), None), start, array)[0]


def extreme(fn: Any, items: Any) -> Any:
    """Python's rule: a later item wins only if it is strictly better, so never if it is NaN."""
    if (found := _as_array(items)) is None or found[0].ndim != 1:
        return NotImplemented
    array, is_weak = found
    with on_behalf_of(fn.__name__):
        first = array[0]
        rest = np.where(array != array, first, array)
        best = rest[np.argmax(rest) if fn is max else np.argmin(rest)]
        return MutableTracer(np.where(first != first, first, best)._value, is_weak)  # type: ignore[attr-defined]


def _quantifier(fn: Any, items: Any = None, *rest: Any) -> Any:
    if (found := _as_array(items)) and found[0].ndim == 1:
        array = found[0]
    elif type(items) in (list, tuple, MutableTracer) and any(isinstance(x, Tracer) for x in items):
        array = np.stack([truth(x) for x in items])
    else:
        return NotImplemented
    return python_number(np.any(array) if fn is any else np.all(array))


def _list(items: Any = None) -> Any:
    return items.copy() if type(items) is TracedList else NotImplemented


FOLDS: dict[Any, Callable[..., Any]] = {
    sum: _sum,
    any: lambda *args: _quantifier(any, *args),
    all: lambda *args: _quantifier(all, *args),
    list: _list,
}
