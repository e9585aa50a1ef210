"""Adamax, Adam and SGD: each is a state and a rule for one parameter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from edgewise.driver.states import AdamaxState, AdamState, SGDState
from edgewise.frontend.core.array import ArrayLike
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.ir.ops.optimizer import adamax_formula, divide_or_zero, working_dtype
from edgewise.ir.ops.rules import check_choice
from edgewise.optim._gradients import scalar_like
from edgewise.optim._optimizer import Optimizer
from edgewise.optim._settings import is_off
from edgewise.optim._step import Gate, Numbers


class Adamax(Optimizer):
    """Adam with the infinity norm (Kingma and Ba, 2015). `edgewise.adamax` has the formulas.

    `learning_rate` may be a function of the number of steps taken. A step sums repeated rows,
    applies `clipnorm` (to each gradient) or `global_clipnorm`, then `clipvalue`, decoupled
    `weight_decay`, the update, and `constraint`: a function, or one for each parameter.

    `learning_rate`, `weight_decay` and `frozen` may be nested as the parameters are, or as their
    outer containers are. `accumulate` calls make one update, from the mean of their gradients.
    `skip_non_finite` passes over a call with a NaN or an infinity in a gradient. So does a
    `loss_scale`, which `minimize` applies: a number, "dynamic" or a `DynamicScale`.
    """

    _state = AdamaxState
    _options = ("variant",)

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        beta_1: ArrayLike = 0.9,
        beta_2: ArrayLike = 0.999,
        epsilon: ArrayLike = 1e-7,
        *,
        variant: str = "keras",
        weight_decay: Any = 0,
        clipvalue: ArrayLike = None,
        clipnorm: ArrayLike = None,
        global_clipnorm: ArrayLike = None,
        constraint: Any = None,
        frozen: Any = None,
        accumulate: ArrayLike = 1,
        skip_non_finite: bool = False,
        loss_scale: Any = None,
    ) -> None:
        check_choice("Adamax", "variant", variant, ["keras", "torch"])
        self._configure(locals())

    @staticmethod
    def _rule(
        numbers: Numbers, gate: Gate, g: Value, *arrays: Value, variant: str
    ) -> Sequence[Value]:
        scalars = (numbers[x] for x in ("step", "learning_rate", "beta_1", "beta_2", "epsilon"))
        if gate.is_open:
            return ops.adamax.many(*arrays, g, *scalars, variant=variant)
        return adamax_formula(*arrays, g, *scalars, variant=variant, settled=gate)


def _widened(*arrays: Value) -> list[Value]:
    return [ops.cast(x, working_dtype(*arrays)) for x in arrays]


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015, algorithm 1). The settings are those of `Adamax`.

    m   = m + (1 - beta_1) * (g - m)
    v   = v + (1 - beta_2) * (g * g - v)
    var = var - learning_rate * m / (1 - beta_1**t) / (sqrt(v / (1 - beta_2**t)) + epsilon)
    """

    _state = AdamState

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        beta_1: ArrayLike = 0.9,
        beta_2: ArrayLike = 0.999,
        epsilon: ArrayLike = 1e-7,
        *,
        weight_decay: Any = 0,
        clipvalue: ArrayLike = None,
        clipnorm: ArrayLike = None,
        global_clipnorm: ArrayLike = None,
        constraint: Any = None,
        frozen: Any = None,
        accumulate: ArrayLike = 1,
        skip_non_finite: bool = False,
        loss_scale: Any = None,
    ) -> None:
        self._configure(locals())

    @staticmethod
    def _rule(numbers: Numbers, gate: Gate, *arrays: Value) -> Sequence[Value]:
        g, var, m, v = _widened(*arrays)
        step, beta_1, beta_2 = (numbers[x] for x in ("step", "beta_1", "beta_2"))
        rate = divide_or_zero(numbers["learning_rate"], 1 - ops.pow_(beta_1, step))
        growth = divide_or_zero(ops.splat(1, step.type), ops.sqrt(1 - ops.pow_(beta_2, step)))
        m = gate(m + scalar_like(1 - beta_1, g) * (g - m), m)
        v = gate(v + scalar_like(1 - beta_2, g) * (g * g - v), v)
        divisor = ops.sqrt(v) * scalar_like(growth, g) + scalar_like(numbers["epsilon"], g)
        return var - scalar_like(rate, g) * divide_or_zero(m, divisor), m, v


class SGD(Optimizer):
    """Gradient descent. The other settings are those of `Adamax`.

    velocity = momentum * velocity + g
    var      = var - learning_rate * (g + momentum * velocity if nesterov else velocity)
    """

    _state = SGDState
    _options = ("nesterov",)

    momentum: Any

    def __init__(
        self,
        learning_rate: Any = 1e-2,
        momentum: ArrayLike = 0,
        *,
        nesterov: bool = False,
        weight_decay: Any = 0,
        clipvalue: ArrayLike = None,
        clipnorm: ArrayLike = None,
        global_clipnorm: ArrayLike = None,
        constraint: Any = None,
        frozen: Any = None,
        accumulate: ArrayLike = 1,
        skip_non_finite: bool = False,
        loss_scale: Any = None,
    ) -> None:
        self._configure(locals())

    def _moments(self) -> tuple[str, ...]:
        return () if is_off(self.momentum) else ("velocity",)

    @staticmethod
    def _rule(numbers: Numbers, gate: Gate, *arrays: Value, nesterov: bool) -> Sequence[Value]:
        g, var, *kept = _widened(*arrays)
        if kept:
            momentum = scalar_like(numbers["momentum"], g)
            kept = [gate(momentum * kept[0] + g, kept[0])]
            g = g + momentum * kept[0] if nesterov else kept[0]
        return var - scalar_like(numbers["learning_rate"], g) * g, *kept
