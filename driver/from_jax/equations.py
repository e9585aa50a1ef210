"""The equations that are held back from JAX's lowering, as ops that edgewise differentiates.

What JAX lowers a function to may work on bits, and so have no slope. So only plain equations are
differentiated as they are lowered. Another becomes our function of its name, or else a call with
its own rule. JAX only traces that: `jax.jvp` or `jax.vjp` of the one equation calls it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.extend.core import primitives

from edgewise.driver.from_jax.jaxprs import Rule, traced, translated
from edgewise.driver.in_jax.primitive import edgewise_call
from edgewise.frontend.core.operands import converted, value
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise.floats import widening
from edgewise.frontend.stablehlo.elementwise import sigmoid
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import current, inline, may_be_differentiated
from edgewise.ir.core import Value


def built(jaxpr: Any, args: Sequence[Value]) -> list[Value]:
    return translated(jaxpr, args, _for_derivatives if may_be_differentiated() else _for_values)


def _alone(equation: Any) -> Callable[..., Any]:
    """The function that applies just this equation."""
    params = [core.Var(x.aval) for x in equation.invars]
    results = [core.Var(x.aval) for x in equation.outvars]
    info = core.DebugInfo("from_jax", "a custom derivative", None, None)
    jaxpr = core.Jaxpr(
        [], params, results, [equation.replace(invars=params, outvars=results)], debug_info=info
    )
    return lambda *args: jax.core.eval_jaxpr(jaxpr, [], *args)


class _Custom:
    """Builds a call with a custom derivative. Each region has a method of its name."""

    def __init__(self, equation: Any, operands: Sequence[Value]) -> None:
        self._equation, self._operands, self._order = equation, operands, current().order or 0
        self._abstract = [x.aval for x in equation.invars]
        closed_over = equation.params.get("num_consts", 0)
        self._moving = [
            i
            for i, x in enumerate(operands)
            if i >= closed_over and _is_inexact(x) and not x.made_by(ops.constant)
        ]
        self._floats = [r for r, y in enumerate(equation.outvars) if _is_inexact(y.aval)]

    def build(self, *rules: str) -> Sequence[Value]:
        if not (may_be_differentiated() and self._moving):
            return self._plain(self._operands)
        bodies = {x: getattr(self, x) for x in ["body", *(rules if self._order else ())]}
        moving = [self._operands[i] for i in self._moving]
        own = self._equation.params.get("call_jaxpr")
        name = own.jaxpr.debug_info.func_name if own else self._equation.primitive.name
        return ops.build_call(name, "custom", moving, bodies)

    def _plain(self, operands: Sequence[Value]) -> list[Value]:
        return translated(traced(_alone(self._equation), self._abstract), operands, _for_values)

    def _with(self, given: Sequence[Any], moving: Sequence[Any]) -> list[Any]:
        new = dict(zip(self._moving, moving, strict=True))
        return [new.get(i, x) for i, x in enumerate(given)]

    def _rule(
        self,
        rule: Callable[..., Any],
        xs: Sequence[Value],
        more: Sequence[Value],
        like: Sequence[Any],
    ) -> list[Value]:
        """Builds `rule(function, primals, more)`, for a function of the operands that move."""
        current().order = self._order - 1

        def flat(*values: Any) -> Any:
            given, rest = ops.split(values, len(self._operands))

            def function(*moving: Any) -> Any:
                return _alone(self._equation)(*self._with(given, moving))

            return rule(function, [given[i] for i in self._moving], rest)

        jaxpr = traced(flat, [*self._abstract, *like])
        return built(jaxpr, [*self._with(self._operands, xs), *more])

    def body(self, *xs: Value) -> list[Value]:
        current().order = None
        return self._plain(self._with(self._operands, xs))

    def jvp(self, *values: Value) -> list[Value]:
        def rule(function: Any, primals: Any, tangents: Any) -> Any:
            results, found = jax.jvp(function, primals, tangents)
            return [*results, *(found[r] for r in self._floats)]

        like = [self._abstract[i] for i in self._moving]
        found = self._rule(rule, values[: len(like)], values[len(like) :], like)
        results, tangents = ops.split(found, len(self._equation.outvars))
        placed = dict(zip(self._floats, tangents, strict=True))
        return [*results, *(placed.get(r) or ops.zeros_like(y) for r, y in enumerate(results))]

    def forward(self, *xs: Value) -> list[Value]:
        """The residuals are the operands. What `backward` computes again of them is common code."""
        return [*self._rule(lambda f, primals, _: jax.vjp(f, *primals)[0], xs, [], []), *xs]

    def backward(self, *values: Value) -> list[Value]:
        def rule(function: Any, primals: Any, seeds: Any) -> Any:
            def floats(*moving: Any) -> Any:
                results = function(*moving)
                return [results[r] for r in self._floats]

            return jax.vjp(floats, *primals)[1](seeds)

        xs, seeds = ops.split(values, len(self._moving))
        like = [self._equation.outvars[r].aval for r in self._floats]
        return self._rule(rule, xs, [seeds[r] for r in self._floats], like)


class _Solve(_Custom):
    """Where a rule solves for a tangent, the body stands for the solve.

    That holds its matrix constant, so a derivative of it by the matrix is refused.
    """

    def body(self, *xs: Value) -> list[Value]:
        results, fixed = super().body(*xs), sum(self._equation.params["const_lengths"])
        refusal = "a solve inside a custom rule has no derivative by its matrix"
        for x in filter(_is_inexact, self._with(self._operands, xs)[:fixed]):
            total = ops.sum_(x, axes=tuple(range(x.rank)))
            one = ops.with_slope(1, total, 0, refusal=refusal)
            for r in self._floats:
                results[r] = results[r] * ops.spread(
                    converted(one, results[r].dtype), results[r].shape
                )
        return results


def _is_inexact(x: Any) -> bool:
    return getattr(x, "dtype", None) in dtypes.INEXACT


def _remat(equation: Any, *operands: Value) -> Sequence[Value]:
    body = core.ClosedJaxpr(equation.params["jaxpr"], [])
    if not may_be_differentiated():
        return built(body, operands)
    return ops.build_call("checkpoint", "remat", [], {"body": lambda: built(body, operands)})


def _by_jvp(equation: Any, *operands: Value) -> Sequence[Value]:
    try:
        return _Custom(equation, operands).build("jvp")
    except NotImplementedError:  # It has no rule, and perhaps needs none.
        return _Custom(equation, operands).build()


def _by_vjp(equation: Any, *operands: Value) -> Sequence[Value]:
    kind = _Solve if equation.primitive is primitives.linear_solve_p else _Custom
    return kind(equation, operands).build("forward", "backward")


def _ours(equation: Any, *operands: Value) -> Sequence[Value]:
    name = equation.primitive.name
    fn = table.special_function(_SPECIAL[name]) if name in _SPECIAL else getattr(np, name)
    return [value(fn(*map(Tracer, operands)), np.dtype(equation.outvars[0].aval.dtype))]


_ELEMENTARY = """
    acos acosh asin asinh atan atan2 atanh cbrt cos cosh exp exp2 expm1 log log1p log2 sin sinh tan
    tanh
"""
_SPECIAL = {
    **{x: x for x in ("bessel_i0e", "bessel_i1e", "digamma", "erf", "erfc", "igamma", "igammac")},
    **{x: x for x in ("lgamma", "polygamma", "zeta")},
    **{"erf_inv": "erfinv", "regularized_incomplete_beta": "betainc"},
}
_PLAIN = """
    abs add add_any approx_top_k bitcast_convert_type broadcast_in_dim broadcast_to ceil clamp
    complex concatenate conj conv_general_dilated convert_element_type copy cumlogsumexp cummax
    cummin cumprod cumsum device_put div dot_general dynamic_slice dynamic_update_slice fft floor
    gather imag integer_pow lu max min mul name neg optimization_barrier pad pow real reduce_max
    reduce_min reduce_precision reduce_prod reduce_sum reduce_window_max reduce_window_min
    reduce_window_sum rem reshape rev round rsqrt scatter select_and_gather_add
    select_and_scatter_add select_n sharding_constraint sign slice sort split sqrt square squeeze
    stack sub tile top_k transpose triangular_solve unstack
"""
_RULES: dict[str, Rule | None] = {
    **dict.fromkeys(_PLAIN.split()),
    **dict.fromkeys([*_ELEMENTARY.split(), *_SPECIAL], _ours),
    **dict.fromkeys(["custom_vjp_call", "custom_linear_solve", "linear_call"], _by_vjp),
    "custom_jvp_call": _by_jvp,
    "logistic": lambda _, x: [widening(sigmoid)(x)],
    "stop_gradient": lambda _, x: [ops.stop_gradient(x)],
    primitives.remat_p.name: _remat,
}


def _for_values(equation: Any) -> Rule | None:
    """A function from `to_jax` is our own IR again."""
    if equation.primitive is edgewise_call:
        return lambda _, *xs: inline(equation.params["inlined"].function, xs)
    return None


def _for_derivatives(equation: Any) -> Rule | None:
    sides = equation.invars, equation.outvars
    if equation.primitive is edgewise_call or not all(
        any(_is_inexact(x.aval) for x in xs) for xs in sides
    ):
        return _for_values(equation)
    holds_others = any(core.jaxprs_in_params(equation.params))
    return _RULES.get(equation.primitive.name, None if holds_others else _by_jvp)
