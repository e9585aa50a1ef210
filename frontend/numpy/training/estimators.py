"""A gradient for what has none, such as rounding."""

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import (
    common_dtype,
    common_shape,
    dtype_of,
    is_weak,
    operand,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.ir import dtypes


@traceable
def straight_through(x: ArrayLike, y: ArrayLike) -> Array:
    """Exactly `y`'s value, with the gradient going to `x` and none to `y`.

    The two are broadcast. An array of floats in `y` keeps its type; other types are promoted.
    """
    both = source, shown = operand(x), operand(y)
    keeps_type = dtype_of(shown) in dtypes.INEXACT and not is_weak(shown)
    dtype, shape = dtype_of(shown) if keeps_type else common_dtype(both), common_shape(both)
    result = value(shown, dtype, shape)
    if dtype not in dtypes.INEXACT:
        return Tracer(result)
    return Tracer(with_derivatives_of(result, value(source, dtype, shape)))
