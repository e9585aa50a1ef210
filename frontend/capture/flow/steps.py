"""What a `for` runs over, where the item of any iteration can be had from a traced counter."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.capture.facts import CONTAINERS
from edgewise.frontend.capture.flow.lists import TracedList
from edgewise.frontend.capture.flow.rows import alike, row_at
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import conversions
from edgewise.frontend.mutation.tracer import MutableTracer, on_host
from edgewise.frontend.numpy.indexing.analysis import known_range
from edgewise.ir import builder, dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim, Symbolic

_FINITE = {*CONTAINERS, range, str, np.ndarray, MutableTracer, TracedList}
_FINITE |= set(map(type, ({}.keys(), {}.values(), {}.items())))

Count = Dim | Value | None
"""None for no end."""


class Steps(NamedTuple):
    count: Count  # type: ignore[assignment]
    item: Callable[[Value], Any]
    """For a counter from 0."""
    plain: Callable[[], Iterable[Any]]
    """Python's own."""
    sources: tuple[Any, ...] = ()
    reads_ahead: bool = False
    """Whether Python holds an item from the step before, which a write would not reach."""

    @property
    def is_unknown(self) -> bool:
        """Whether Python could not count them."""
        count = self.count
        return isinstance(count, Value) or (type(count) is Symbolic and not dims.example_for(count))

    @property
    def most(self) -> int | None:
        count = self.count
        if isinstance(count, Value):
            count = (known_range(count) or (None, None))[1]
        bound = None if count is None else dims.upper_bound(count)
        return bound if isinstance(bound, int) else None


def as_number(x: Dim | Value) -> Value:
    return x if isinstance(x, Value) else ops.dim(size=x) if isinstance(x, Symbolic) else value(x)


def _weak(x: Value) -> MutableTracer:
    return MutableTracer(x, weak=True)


def _over(x: Any, count: Dim, pick: Callable[[MutableTracer], Any]) -> Steps:
    def item(counter: Value) -> Any:
        with on_behalf_of(None):  # A row is a view only if the user asks for it.
            return pick(_weak(counter))

    return Steps(count, item, lambda: x, (x,))


def steps_of(x: Any) -> Steps | None:
    if type(x) is Steps:
        return x
    if type(x) is range:
        return _range(lambda: x, x.start, x.stop, x.step)
    if type(x) is TracedList:
        return _over(x, x.length, x.__getitem__)
    if type(x) is MutableTracer and x.ndim:
        return _over(x, x.shape[0], x.__getitem__)
    if type(x) is np.ndarray and x.ndim and x.dtype in dtypes.ALL:
        return _over(x, len(x), lambda i: on_host(x)[i])
    if type(x) in (list, tuple) and x and set(map(type, x)) in ({int}, {float}, {bool}):
        return _over(x, len(x), functools.partial(conversions.item_of, x))
    if alike(x):
        return _over(x, len(x), functools.partial(row_at, x))
    return None


class Finite(NamedTuple):
    """An iterator that only Python can run, but that ends, and that nothing else refers to."""

    plain: Callable[[], Iterable[Any]]


def length_of(items: Any) -> Dim:
    return items.length if type(items) is TracedList else len(items)


def plain(x: Any) -> Any:
    return x.plain() if type(x) in (Steps, Finite) else x


def is_finite(x: Any) -> bool:
    """Whether it does no harm to take all of its items."""
    return x.count is not None if type(x) is Steps else type(x) in (*_FINITE, Finite)


def _integer(x: Any) -> Dim | Value | None:
    if isinstance(x, Tracer):
        return value(x, dtypes.i64) if x.ndim == 0 and x.dtype in dtypes.INTEGER else None
    if isinstance(x, Symbolic):
        return Symbolic(x.terms)
    return int(x) if isinstance(x, int | np.integer) and abs(int(x)) < 2**62 else None


def _range(own: Callable[[], Any], *args: Any) -> Steps | None:
    start, stop, step = map(_integer, (0, *args, 1) if len(args) == 1 else (*args, 1)[:3])
    if start is None or stop is None or step is None or step == 0:
        return None
    count: Dim | Value
    if not isinstance(step, int):
        step = as_number(step)
        ops.check.many(ops.ne(step, 0), error="ValueError", message="range's step is 0")
        distance = (as_number(stop) - as_number(start)) * ops.sign(step)
        count = ops.maximum((distance + ops.abs_(step) - 1) / ops.abs_(step), 0)
    elif isinstance(start, Value) or isinstance(stop, Value):
        low, high = map(as_number, (start, stop) if step > 0 else (stop, start))
        count = high - low if abs(step) == 1 else (high - low + (abs(step) - 1)) / abs(step)
        count = ops.maximum(count, 0)
    else:
        distance = stop - start if step > 0 else start - stop
        count = dims.maximum((distance + abs(step) - 1) // abs(step), 0)

    def item(counter: Value) -> MutableTracer:
        i = counter if step == 1 else counter * as_number(step)
        i = i if start == 0 else i + as_number(start)
        first, end = (known_range(x) if isinstance(x, Value) else (x, x) for x in (start, stop))
        if isinstance(step, int) and first and end and isinstance(count, Value):
            inside = (first[0], end[1] - 1) if step > 0 else (end[0] + 1, first[1])
            builder.current().ranges[i] = inside
        return _weak(i)

    return Steps(count, item, own)


def _count(own: Callable[[], Any], start: Any = 0, step: Any = 1) -> Steps | None:
    if type(start) is not int or type(step) is not int:
        return None
    return Steps(None, lambda counter: _weak(counter * step + start), own)


def _enumerate(own: Callable[[], Any], iterable: Any, start: Any = 0) -> Steps | None:
    if (inner := steps_of(iterable)) is None or (first := _integer(start)) is None:
        return None

    def item(counter: Value) -> Any:
        return _weak(counter if first == 0 else counter + as_number(first)), inner.item(counter)

    return inner._replace(item=item, plain=own)


def _all_steps(iterables: Sequence[Any]) -> list[Steps]:
    found = [x for x in map(steps_of, iterables) if x is not None]
    return found if len(found) == len(iterables) else []


def _zip(own: Callable[[], Any], *iterables: Any, strict: bool = False) -> Steps | None:
    parts = _all_steps(iterables)
    counts = [x.count for x in parts if x.count is not None]
    if not parts or (strict and any(x.count != parts[0].count for x in parts)):
        return None
    count: Any = None
    if any(isinstance(x, Value) for x in counts):
        count = functools.reduce(ops.minimum, map(as_number, counts))
    elif counts:
        count = functools.reduce(dims.minimum, counts)  # type: ignore[arg-type]
    sources = tuple(source for x in parts for source in x.sources)
    ahead = any(x.reads_ahead for x in parts)
    return Steps(count, lambda k: tuple(x.item(k) for x in parts), own, sources, ahead)


def _pairwise(own: Callable[[], Any], iterable: Any) -> Steps | None:
    if (inner := steps_of(iterable)) is None or not isinstance(inner.count, int):
        return None
    count = max(inner.count - 1, 0)
    return Steps(count, lambda k: (inner.item(k), inner.item(k + 1)), own, inner.sources, True)


def _reversed(own: Callable[[], Any], sequence: Any) -> Steps | None:
    if (inner := steps_of(sequence)) is None or (count := inner.count) is None:
        return None

    def item(counter: Value) -> Any:
        back = as_number(count) - 1 - counter
        if known := known_range(counter):
            builder.current().ranges[back] = 0, known[1]
        return inner.item(back)

    return inner._replace(item=item, plain=own)


def _product(own: Callable[[], Any], *iterables: Any, repeat: int = 1) -> Steps | None:
    """Python reads its iterables before the first step, so those that may change are left to it."""
    parts = _all_steps(iterables) * repeat
    counts: list[Any] = [x.count for x in parts]
    if not parts or any(x.sources or not isinstance(x.count, int) for x in parts):
        return None

    def item(counter: Value) -> Any:
        digits = [ops.rem(counter / math.prod(counts[i + 1 :]), n) for i, n in enumerate(counts)]
        builder.current().ranges.update(
            (x, (0, n - 1)) for x, n in zip(digits, counts, strict=True)
        )
        return tuple(x.item(digit) for x, digit in zip(parts, digits, strict=True))

    return Steps(math.prod(counts), item, own)


def _ndindex(own: Callable[[], Any], *shape: Any) -> Steps | None:
    shape = shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape
    return _product(own, *map(range, shape)) if {int}.issuperset(map(type, shape)) else None


_MAKERS: dict[int, Any] = {
    **{id(range): _range, id(enumerate): _enumerate, id(zip): _zip, id(reversed): _reversed},
    **{id(itertools.count): _count, id(itertools.pairwise): _pairwise},
    **{id(itertools.product): _product, id(np.ndindex): _ndindex},
}


def called(fn: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Steps | Finite | None:
    """For `fn(*args, **kwargs)`. None also where Python would raise, which it is left to do."""
    make = _MAKERS.get(id(fn))
    if make is None or (fn is range and (kwargs or not 1 <= len(args) <= 3)):
        return None

    def own() -> Any:
        return table.adapt(fn)(*map(plain, args), **kwargs)

    if fn is range and {int}.issuperset(map(type, args)):
        return _range(lambda: range(*args), *args)
    try:
        with on_behalf_of(fn.__name__):
            found = make(own, *args, **kwargs)
    except TypeError as error:
        if type(error) is TypeError:
            return None
        raise
    return Finite(own) if found is None and args and all(map(is_finite, args)) else found
