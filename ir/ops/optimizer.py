"""The Adamax step (Kingma and Ba, 2015)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.ir.ops.elementwise import abs_, cast, eq, expm1, log1p, maximum, select
from edgewise.ir.ops.layout import spread
from edgewise.ir.ops.rules import check_choice, check_dtype, check_same_shape, check_same_types
from edgewise.ir.record import define
from edgewise.ir.types import TensorType


@define("adamax")
def adamax(
    var: TensorType,
    m: TensorType,
    u: TensorType,
    grad: TensorType,
    step: TensorType,
    learning_rate: TensorType,
    beta_1: TensorType,
    beta_2: TensorType,
    epsilon: TensorType,
    *,
    variant: str = "keras",
) -> list[TensorType]:
    """The new var, m and u, computed in float32 or wider and rounded once, each to its own type.

    The last five operands are f64 scalars. "keras" adds epsilon to the divisor; "torch" adds it
    to |grad| on its way into u. Where a divisor is 0, var stays as it is.
    """
    check_choice("adamax", "variant", variant, ["keras", "torch"])
    for x in (var, m, u, grad):
        check_dtype("adamax", x, dtypes.FLOAT)
        check_same_shape("adamax", var, x)
    scalars = [step, learning_rate, beta_1, beta_2, epsilon]
    check_same_types("adamax's hyperparameter", [TensorType((), dtypes.f64)] * 5, scalars)
    return [var, m, u]


def working_dtype(*arrays: Any) -> DType:
    return dtypes.f64 if any(x.dtype == dtypes.f64 for x in arrays) else dtypes.f32


@adamax.reference
def _(*operands: np.ndarray, variant: str) -> Any:
    var, m, u, g = (x.astype(working_dtype(*operands[:4])) for x in operands[:4])
    step, learning_rate, beta_1, beta_2, epsilon = map(float, operands[4:])
    m = m + (1 - beta_1) * (g - m)
    u = np.maximum(beta_2 * u, np.abs(g) + (epsilon if variant == "torch" else 0))
    divisor = u + (epsilon if variant == "keras" else 0)
    correction = float(1 - np.power(beta_1, step))
    rate = learning_rate / correction if correction else 0
    var = var - np.where(divisor == 0, 0, rate * (m / divisor))
    return [
        np.asarray(new).astype(old.dtype) for new, old in zip((var, m, u), operands, strict=False)
    ]


def adamax_formula(
    *operands: Value, variant: str, settled: Callable[[Value, Value], Value] = lambda new, old: new
) -> list[Value]:
    """The op in elementwise ones. `settled(new, old)` chooses each moment before var reads it."""
    wide = working_dtype(*operands[:4])
    var, m, u, g = (cast(x, wide) for x in operands[:4])
    step, learning_rate, _, beta_2, epsilon = (cast(x, wide) for x in operands[4:])
    # 1 - beta_1 is taken before narrowing, and 1 - beta_1**t from it, so neither loses digits.
    blend = cast(1 - operands[6], wide)
    rate = divide_or_zero(learning_rate, -expm1(step * log1p(-blend)))
    rate, blend, beta_2, epsilon = (spread(x, var.shape) for x in (rate, blend, beta_2, epsilon))

    m = settled(m + blend * (g - m), m)
    u = settled(maximum(beta_2 * u, abs_(g) + epsilon if variant == "torch" else abs_(g)), u)
    var = var - rate * divide_or_zero(m, u + epsilon if variant == "keras" else u)
    return [cast(new, old.dtype) for new, old in zip((var, m, u), operands, strict=False)]


adamax.expansion(adamax_formula)


def divide_or_zero(a: Value, b: Value) -> Value:
    # The inner select keeps 0/0 out of the derivative.
    return select(eq(b, 0), 0, a / select(eq(b, 0), 1, b))
