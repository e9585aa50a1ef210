"""NumPy's generators on traced arrays. The generator draws positions, with the same draws."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import named, traceable
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import conversions, writes
from edgewise.frontend.mutation.foreign import plain
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy.common import array, require
from edgewise.frontend.numpy.cumulative import cumsum
from edgewise.frontend.numpy.searching import searchsorted
from edgewise.ir import dtypes
from edgewise.ir.errors import ShapeError, TraceError

OnHost = Callable[..., Any]
"""Calls a method of the generator, by its name, on arguments that are not traced."""


def _is_traced(x: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in trees.outer_leaves(x))


def _population(a: Any) -> Any:
    """An array, or else the number that stands for a range."""
    x = conversions.asarray(plain(a)) if _is_traced(a) else np.asarray(a)
    return x if x.ndim else operator.index(a)


def _length(x: Any, axis: int) -> int:
    return int(x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)])


def _taken(x: Any, positions: Any, axis: int | None) -> Any:
    """As an array, a single position is data too, so that the next draw compiles nothing."""
    x = x if isinstance(x, Tracer) else conversions.asarray(x)
    return np.take(x, positions if _is_traced(positions) else conversions.asarray(positions), axis)


def _by_weight(p: ArrayLike, count: int, uniform: ArrayLike) -> Array:
    """NumPy's way, with its tolerance."""
    given, weights = array(p), array(p, dtypes.f64)
    if given.shape != (count,):
        raise ShapeError(
            f"choice has {count} items, but p is {given._type}", "give each item a probability"
        )
    eps = np.finfo(given.dtype if given.dtype.kind == "f" else float).eps
    hint = "pass p / p.sum(), for a p from 0 up"
    require(weights >= 0, "NumericsError", "a probability is negative or NaN", hint)
    is_whole = abs(weights.sum() - 1) <= float(np.sqrt(eps))
    require(is_whole, "NumericsError", "the probabilities do not sum to 1", hint)
    cdf = cumsum(weights)
    return searchsorted(cdf / cdf[-1], uniform, "right")


_drawn_by_weight = traceable(named(_by_weight, "choice"))


def _choice(
    draw: OnHost,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: int = 0,
    shuffle: Any = True,
) -> Any:
    x = _population(a)
    count = x if type(x) is int else _length(x, axis)
    size = trees.map_leaves(operator.index, size) if _is_traced(size) else size
    if not _is_traced(p):
        more = {} if shuffle else {"shuffle": False}
        positions = draw("choice", count, size, bool(replace), p, **more)
    elif replace:
        positions = _drawn_by_weight(p, count, draw("random", size))
    else:
        raise TraceError(
            "choice cannot take a traced p with replace=False: its number of draws depends on p",
            "np.argsort(rng.exponential(size=len(p)) / p)[:size] has the same distribution",
        )
    if type(x) is int:
        return python_number(positions) if size is None else conversions.asarray(positions)
    chosen = _taken(x, positions, axis)
    return chosen if size is None else conversions.asarray(chosen)


def _legacy_choice(
    draw: OnHost, a: Any, size: Any = None, replace: Any = True, p: Any = None
) -> Any:
    if getattr(x := _population(a), "ndim", 1) != 1:
        raise ShapeError("np.random.choice needs a vector", "use a Generator's choice for rows")
    return _choice(draw, x, size, replace, p)


def _permutation(draw: OnHost, x: Any, axis: int = 0) -> Any:
    if type(x := _population(x)) is int:
        return draw("permutation", x)
    return _taken(x, draw("permutation", _length(x, axis)), axis)


def _legacy_permutation(draw: OnHost, x: Any) -> Any:
    return _permutation(draw, x)


def _permuted(draw: OnHost, x: Any, *, axis: int | None = None, out: Any = None) -> Any:
    x = conversions.asarray(plain(x))
    shuffled = x if out is None else out
    if shuffled.shape != x.shape:
        raise ShapeError(f"permuted cannot store {x._type} in out", "match its shape")
    if axis is None and x.ndim > 1 and not getattr(shuffled, "_contiguous", out is not None):
        raise TraceError(
            "permuted without an axis follows this array's order in memory, which is not known",
            "pass x.copy(), which is in C order",
        )
    positions = np.arange(int(x.size)).reshape(tuple(map(int, x.shape)))
    result = _taken(x, draw("permuted", positions, axis=axis), None)
    return result if out is None else writes.write_result(out, result, casting="safe")


def _shuffle(draw: OnHost, x: Any, axis: int = 0) -> None:
    """NumPy's own would swap two views of x, and so lose a row."""
    if not isinstance(x, MutableTracer):
        draw("shuffle", x)
    else:
        x[...] = np.take(x, draw("permutation", _length(x, axis)), axis)


_FORMS: dict[type, dict[str, Callable[..., Any]]] = {
    np.random.Generator: {
        "choice": _choice,
        "permutation": _permutation,
        "permuted": _permuted,
        "shuffle": _shuffle,
    },
    np.random.RandomState: {
        "choice": _legacy_choice,
        "permutation": _legacy_permutation,
        "shuffle": _shuffle,
    },
}


def traced_form(generator: Any, name: str) -> Callable[..., Any] | None:
    return next((x.get(name) for kind, x in _FORMS.items() if isinstance(generator, kind)), None)
