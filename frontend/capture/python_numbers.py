"""Traced forms of `float`, `max`, `math.sqrt` and the like, which give weak tracers.

Each answers NotImplemented where Python's own function should.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.dispatch import FUNCTIONS, traceable
from edgewise.frontend.core.operands import (
    PYTHON_DTYPES,
    holds_arrays,
    is_weak,
    kind_rank,
    operand,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.selection import Selection
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_equal
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import DTypeError, ShapeError


def python_number(x: ArrayLike, kind: type | None = None) -> Tracer:
    """The only element of x, as a weak tracer."""
    result = _item(x, kind)
    result._weak = True
    return result


@traceable
def _item(x: ArrayLike, kind: type | None) -> Tracer:
    v = value(x)
    require_equal(
        v.type.size,
        1,
        lambda: ShapeError(f"{v.type} is not a single number", "index it, or reduce it"),
    )
    if kind in (int, float) and v.dtype in dtypes.COMPLEX:
        raise DTypeError(f"{v.type} is not a real number", "take its real part or its abs")
    dtype = PYTHON_DTYPES[kind] if kind else list(PYTHON_DTYPES.values())[kind_rank(v.dtype)]
    if dtype == dtypes.i64 and v.dtype == dtypes.u64:
        message = "this u64 does not fit the 64 signed bits of a traced Python integer"
        ops.check.many(ops.all_(v < 2**63), error="DTypeError", message=message)
    return Tracer(value(Tracer(ops.reshaped(v, ())), dtype))


def _number(kind: type, x: Any = None, *rest: Any) -> Any:
    if isinstance(x, Symbolic) and kind is int:
        return x
    is_traced = isinstance(x, Tracer | Symbolic) and not rest
    return python_number(x, kind) if is_traced else NotImplemented


def _math(ufunc: Any, kind: type, *args: Any) -> Any:
    if not any(isinstance(x, Tracer | Symbolic) for x in args):
        return NotImplemented
    if ufunc is np.log and len(args) == 2:
        number, base = (python_number(np.log(python_number(x, float))) for x in args)
        return number / base
    if len(args) != ufunc.nin:
        return NotImplemented
    return python_number(ufunc(*(python_number(x, float) for x in args)), kind)


def _extreme(fn: Any, *args: Any) -> Any:
    """Python's rule: a later item wins only if it is strictly better, so never if it is NaN."""
    if len(args) == 1 and not isinstance(args[0], list | tuple | Tracer | Iterator):
        return NotImplemented
    items = list(args[0] if len(args) == 1 else args)
    if all(isinstance(x, int | Symbolic) for x in items) and holds_arrays(items):
        return functools.reduce(dims.maximum if fn is max else dims.minimum, items)
    if not any(isinstance(x, Tracer) for x in items):
        return fn(items)
    best = items[0]
    for x in items[1:]:
        better = python_number(x > best if fn is max else x < best)
        weak = is_weak(operand(x)) and is_weak(operand(best))
        best = FUNCTIONS["where"](better, x, best)
        best._weak, best._is_scalar = weak, best.ndim == 0
    return best


def _len(x: Any = None, *rest: Any) -> Any:
    if isinstance(x, Selection):
        return x.length
    return x.shape[0] if isinstance(x, Tracer) and x.ndim and not rest else NotImplemented


def _isinstance(x: Any = None, *kinds: Any) -> Any:
    """A tracer or a size also passes for what NumPy would have in its place."""
    if isinstance(x, Symbolic):
        return isinstance(x, *kinds) or isinstance(0, *kinds)
    if not isinstance(x, Tracer):
        return NotImplemented
    like = np.zeros((), x.dtype)
    like = like.item() if x._weak else like[()] if x._is_scalar else like
    return isinstance(x, *kinds) or isinstance(like, *kinds)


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
    isinstance: _isinstance,
}
