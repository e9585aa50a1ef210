"""Gives formulas their derivatives, and TensorFlow's signatures, whose `name` labels nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import named, traceable
from edgewise.frontend.core.operands import caller, promoted
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise.floats import real_float, widening
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.math._approximation import Formula


def defined(function: Any, label: str, doc: str | None) -> Any:
    return traceable(named(function, label, doc))


def of_x(label: str, fn: Callable[[Any], Any], doc: str = "") -> Callable[..., Array]:
    def function(x: ArrayLike, name: str | None = None) -> Array:
        return fn(x)

    return defined(function, label, doc or fn.__doc__)


def of_input(label: str, fn: Callable[[Any], Any]) -> Callable[..., Array]:
    def function(input: ArrayLike, name: str | None = None) -> Array:
        return fn(input)

    return defined(function, label, fn.__doc__)


def of_x_and_y(label: str, fn: Callable[[Any, Any], Any], doc: str = "") -> Callable[..., Array]:
    def function(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
        return fn(x, y)

    return defined(function, label, doc or str(fn.__doc__).replace("x1", "x").replace("x2", "y"))


def evaluated(formula: Callable[..., Value], *xs: ArrayLike, to: Any = real_float) -> Array:
    """A formula's value on promoted operands. It sees float32 in place of half precision."""
    return Tracer(widening(formula)(*promoted(*xs, to=to)))


def in_double(formula: Callable[..., Value], *xs: ArrayLike) -> Array:
    """`evaluated` in float64, for a formula that magnifies the rounding of its own steps."""
    values = promoted(*xs, to=real_float)
    return Tracer(ops.cast(formula(*(ops.cast(x, dtypes.f64) for x in values)), values[0].dtype))


def without_derivative(y: Value, **arguments: Value) -> Value:
    """y, whose derivatives by these arguments are errors, where they would be silent zeros."""
    for name, x in arguments.items():
        refusal = f"{caller()} has no derivative by its argument {name}"
        y = ops.with_slope(y, x, ops.zeros_like(x), refusal=refusal)
    return y


def of_real(
    label: str, formula: Formula, doc: str, slope: Formula | None = None
) -> Callable[..., Array]:
    def with_slope(x: Value) -> Value:
        return ops.sloped(formula(x), (x, slope(x))) if slope else formula(x)

    return of_x(label, lambda x: evaluated(with_slope, x), doc)
