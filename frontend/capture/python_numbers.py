"""Traced forms of `float`, `max`, `math.sqrt` and the like, which give weak tracers.

Each answers NotImplemented where Python's own function should.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edgewise.frontend.capture.flow.comprehensions import extreme
from edgewise.frontend.capture.flow.lists import TracedList
from edgewise.frontend.capture.watch import current_watch
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import (
    dtype_of,
    holds_arrays,
    is_weak,
    operand,
    shape_of,
    value,
)
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.python_arithmetic import (
    can_wrap,
    require_real,
    whether_integer,
    whether_pythons,
)
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic

_MOST_COMPARED = 256
_MAY_RAISE = {"sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"}
_MAY_RAISE |= {"sinh", "cosh", "arcsin", "arccos", "power"}


def _is_traced(x: Any) -> bool:
    return isinstance(x, Tracer | Symbolic)


def _number(kind: type, x: Any = None, *rest: Any) -> Any:
    if isinstance(x, Symbolic) and kind is int:
        return Symbolic(x.terms)
    is_traced = isinstance(x, Tracer | Symbolic) and not rest
    return python_number(x, kind) if is_traced else NotImplemented


def _math(ufunc: Any, kind: type, *args: Any) -> Any:
    if not any(map(_is_traced, args)):
        return NotImplemented
    if ufunc is np.log and len(args) == 2:
        number, base = (_math(np.log, float, x) if _is_traced(x) else math.log(x) for x in args)
        return number / base
    if len(args) != ufunc.nin:
        return NotImplemented
    if kind is int and _is_traced(args[0]) and operand(args[0]).dtype.kind in "iu":  # type: ignore[union-attr]
        return python_number(args[0], int)
    numbers = [python_number(x, float) for x in args]
    result = ufunc(*numbers)
    if ufunc.__name__ in _MAY_RAISE:
        with on_behalf_of(f"math.{ufunc.__name__}"):
            require_real(f"math.{ufunc.__name__}", list(map(value, numbers)), value(result))
    return python_number(result, kind)


def _extreme(fn: Any, *args: Any) -> Any:
    """Python's rule: a later item wins only if it is strictly better, so never if it is NaN."""
    if len(args) == 1 and (found := extreme(fn, args[0])) is not NotImplemented:
        return found
    if len(args) == 1 and not isinstance(args[0], list | tuple | Tracer | Iterator):
        return NotImplemented
    items = list(args[0] if len(args) == 1 else args)
    if context.example and any(getattr(x, "is_numpys", False) for x in items):
        return fn(items)  # Which one it is decides the type.
    if all(isinstance(x, int | Symbolic) for x in items) and holds_arrays(items):
        return functools.reduce(dims.maximum if fn is max else dims.minimum, items)
    if not any(isinstance(x, Tracer) for x in items):
        return fn(items)
    best: Any = items[0]
    for x in items[1:]:
        if not any(isinstance(y, Tracer) for y in (x, best)) and not holds_arrays([x, best]):
            best = fn(best, x)
            continue
        pair = operand(x), operand(best)
        weak = all(map(is_weak, pair))
        if len({(is_weak(y), dtype_of(y)) for y in pair}) > 1 and (watch := current_watch()):
            traced = (y._value for y in pair if isinstance(y, Tracer))
            watch.conversion.note_inexact(traced, "a number changes its type")
        if all(dtype_of(y) == dtypes.i64 and not shape_of(y) for y in pair):
            best = (np.maximum if fn is max else np.minimum)(*pair)  # This shows its range.
        else:
            better, flags = python_number(x > best if fn is max else x < best), (x, best)
            best = where(better, x, best)
            if not weak and can_wrap(best.dtype) and not best.ndim:
                best._is_pythons = _whether_chosen(whether_pythons, better, flags)
            elif best.dtype in dtypes.FLOAT and not best.ndim:
                best._is_integer = _whether_chosen(whether_integer, better, flags)
        best._weak, best._is_scalar = weak, best.ndim == 0
    return best


def _whether_chosen(
    whether: Callable[[Any], Value | None], is_first: Tracer, pair: tuple[Any, Any]
) -> Value | None:
    with on_behalf_of("max"):
        flags, no = list(map(whether, pair)), value(False)
        return ops.select(value(is_first), *(x or no for x in flags)) if any(flags) else None


def contains(items: Any, x: Any) -> Callable[[], Any] | None:
    """What gives `x in items`, if only the data can tell."""
    if type(items) is TracedList and items.plan.structure is None:
        items = items.as_array()
    if isinstance(items, MutableTracer) or (type(items) is np.ndarray and _is_traced(x)):
        return lambda: python_number(np.any(items == x))
    is_few = type(items) in (list, tuple, set, frozenset, range) and len(items) <= _MOST_COMPARED
    pairs = [(x, item) for item in items] if is_few else []
    return _compared(pairs, operator.or_)


def sequences_equal(a: Any, b: Any) -> Callable[[], Any] | None:
    """The same for `a == b`, as of two shapes."""
    are_alike = type(a) is type(b) and type(a) in (list, tuple) and len(a) == len(b)
    return _compared(list(zip(a, b, strict=True)), operator.and_) if are_alike else None


def _is_scalar(x: Any) -> bool:
    return isinstance(x, Tracer) and not x.ndim


def _compared(pairs: list[tuple[Any, Any]], join: Any) -> Callable[[], Any] | None:
    numbers = [x for pair in pairs for x in pair]
    needs_data = [dims.depends_on_data(x) or _is_scalar(x) for x in numbers]
    are_plain = (isinstance(x, int | float | np.number | Symbolic) for x in numbers)
    if not any(needs_data) or not all(map(operator.or_, needs_data, are_plain)):
        return None

    def equal(a: Any, b: Any) -> Any:
        return a is b or python_number(np.equal(operand(a), operand(b)))

    return lambda: functools.reduce(join, itertools.starmap(equal, pairs))


def _len(x: Any = None, *rest: Any) -> Any:
    if type(x) is TracedList:
        return x.length
    return x.shape[0] if isinstance(x, Tracer) and x.ndim and not rest else NotImplemented


_SAME_IN_NUMPY = "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan"
_SAME_IN_NUMPY += " atan2 hypot pow fabs copysign degrees radians"
_MATH = {float: _SAME_IN_NUMPY, int: "floor ceil trunc", bool: "isnan isinf isfinite"}

TRACED_FORMS: dict[Any, Callable[..., Any]] = {
    **{kind: functools.partial(_number, kind) for kind in (bool, int, float, complex)},
    **{fn: functools.partial(_extreme, fn) for fn in (min, max)},
    **{
        getattr(math, name): functools.partial(_math, getattr(np, name), kind)
        for kind, names in _MATH.items()
        for name in names.split()
    },
    len: _len,
}
