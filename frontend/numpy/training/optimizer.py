"""The Adamax step as an array function."""

from __future__ import annotations

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_dtype


def hyperparameter(x: ArrayLike, name: str) -> Value:
    """A number or a scalar array, as f64."""
    scalar = value(x)
    if scalar.rank:
        raise ShapeError(
            f"{caller()} needs a scalar for {name}, but has {scalar.type}",
            "pass one number; it applies to every element",
        )
    check_dtype(f"{caller()}'s {name}", scalar.type, dtypes.ORDERED)
    return ops.cast(scalar, dtypes.f64)


@traceable
def adamax(
    var: ArrayLike,
    m: ArrayLike,
    u: ArrayLike,
    grad: ArrayLike,
    *,
    step: ArrayLike,
    learning_rate: ArrayLike,
    beta_1: ArrayLike = 0.9,
    beta_2: ArrayLike = 0.999,
    epsilon: ArrayLike = 1e-7,
    variant: str = "keras",
) -> tuple[Array, Array, Array]:
    """One Adamax step: the new `(var, m, u)`, each in its own type. `step` counts from 1.

        m   = m + (1 - beta_1) * (grad - m)
        u   = max(beta_2 * u, |grad|)
        var = var - learning_rate / (1 - beta_1**step) * m / (u + epsilon)

    With `variant="torch"`, epsilon is added to |grad| and not to the divisor.
    """
    names = "step", "learning_rate", "beta_1", "beta_2", "epsilon"
    scalars = map(hyperparameter, (step, learning_rate, beta_1, beta_2, epsilon), names)
    var, m, u = map(
        Tracer, ops.adamax.many(*map(value, (var, m, u, grad)), *scalars, variant=variant)
    )
    return var, m, u
