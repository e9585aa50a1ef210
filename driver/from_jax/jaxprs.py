"""Has JAX trace a function, and builds IR from the StableHLO that it lowers the jaxpr to.

StableHLO has no word for how something is differentiated. So an equation may be *held back*: it
lowers to a custom call, in whose place its rule builds ops of our own.
"""

from __future__ import annotations

import contextlib
import functools
import pathlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core, source_info_util
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.operands import value
from edgewise.frontend.stablehlo import rules
from edgewise.frontend.stablehlo.reader import read
from edgewise.ir import dtypes
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.errors import EdgewiseError, ParseError, TraceError
from edgewise.ir.types import TensorType
from edgewise.lowering.stablehlo.emitter import Emitter

Rule = Callable[..., Sequence[Value]]
"""`rule(equation, *operands)` builds its results."""

_PLATFORM = "edgewise"
"""For one that it does not know, JAX writes plain StableHLO, and calls no library."""
_NEEDS_A_VALUE = re.compile("[Tt]raced array|[Tt]racer|concrete|must be static|have static")
"""JAX raises Python's own classes too, where a value is known only at the call."""

# JAX would take our frames for the user's, and put them into the locations.
source_info_util.register_exclusion(str(pathlib.Path(__file__).parents[2]))


def is_key(abstract: Any) -> bool:
    return bool(jax.dtypes.issubdtype(abstract.dtype, jax.dtypes.prng_key))


@contextlib.contextmanager
def _outside_our_trace() -> Iterator[None]:
    """A function from `to_jax` must see that JAX is its caller."""
    outer = context.builder, context.location
    context.builder = context.location = None
    try:
        yield
    finally:
        context.builder, context.location = outer


def traced(fn: Callable[..., Any], abstract: Iterable[Any]) -> Any:
    """The closed jaxpr. What the user's code reads meanwhile is guarded, as in any trace."""
    given = list(abstract)

    def watched(*args: Any) -> Any:
        with listening(True):
            return fn(*args)

    try:
        with _outside_our_trace():
            return jax.make_jaxpr(watched)(*given)
    except (TypeError, IndexError) as error:
        if isinstance(error, EdgewiseError) or not _NEEDS_A_VALUE.search(str(error)):
            raise
        message = f"JAX cannot trace this: {str(error).splitlines()[0]}"
        hint = "name what decides a shape or a branch in static_argnames"
        raise TraceError(message, hint) from error
    except jax.errors.UnexpectedTracerError as error:
        raise _closes_over_a_tracer() from error


def _closes_over_a_tracer() -> TraceError:
    message = "this function, or a custom rule in it, closes over a value that JAX has traced"
    return TraceError(message, "pass that as an ordinary argument, and not in nondiff_argnums")


def _closed_over(x: Any, abstract: Any) -> Value:
    if isinstance(x, jax.core.Tracer):
        raise _closes_over_a_tracer()
    if not isinstance(abstract, jax.core.ShapedArray):
        raise TraceError(f"this function uses a {abstract} from outside", "pass and return arrays")
    data = jax.random.key_data(x) if is_key(abstract) else x
    return value(np.asarray(data), _stored(abstract).dtype)


def translated(
    closed: Any, args: Sequence[Value], rule_for: Callable[[Any], Rule | None]
) -> list[Value]:
    """A jaxpr's results. What it closes over is passed in, and so is not copied into the module."""
    held: list[tuple[Rule, Any]] = []
    jaxpr = _Holder(rule_for, held).within(closed.jaxpr)
    consts = list(map(_closed_over, closed.consts, (x.aval for x in closed.jaxpr.constvars)))

    def build_held(op: Any, *operands: Value) -> Sequence[Value]:
        rule, equation = held[op.attrs["number"]]
        return rule(equation, *operands)

    module = _lowered(jaxpr, closed.jaxpr.constvars, closed.jaxpr.invars)
    try:
        with module.context:
            plain = read(module)
        return rules.build(plain, [*consts, *args], {f"@{_held.name}": build_held})
    except ParseError as error:
        raise TraceError(error.message, error.hint, error.location) from None


def _lowered(jaxpr: Any, constants: Sequence[Any], params: Sequence[Any]) -> Any:
    """A module that takes the constants, and then the arguments."""
    flat = jax.jit(lambda consts, args: jax.core.eval_jaxpr(jaxpr, consts, *args), keep_unused=True)
    try:
        with _outside_our_trace():
            staged = flat.trace([x.aval for x in constants], [x.aval for x in params])
            return staged.lower(lowering_platforms=(_PLATFORM,)).compiler_ir()
    except (NotImplementedError, ValueError) as error:
        message = f"JAX has no plain StableHLO for this function: {str(error).splitlines()[0]}"
        raise TraceError(message, "compute that outside, and pass the result in") from error


def _stored(abstract: Any) -> TensorType:
    """The type of the data that stand for it in a module."""
    if is_key(abstract):
        abstract = jax.eval_shape(jax.random.key_data, abstract)
    is_nothing = abstract.dtype == jax.dtypes.float0
    return TensorType(
        abstract.shape, dtypes.bool_ if is_nothing else dtypes.as_dtype(abstract.dtype)
    )


_held = core.Primitive("edgewise_held")
_held.multiple_results = True
_held.def_abstract_eval(lambda *_, number, results: results)


def _lower_held(_: Any, *args: Any, number: int, results: Sequence[Any]) -> Any:
    types = [Emitter().type(_stored(x)) for x in results]
    call = stablehlo.CustomCallOp(types, args, _held.name)
    call.attributes["number"] = mlir.i64_attr(number)
    return call.results


mlir.register_lowering(_held, _lower_held)


class _Holder:
    """Replaces the equations to be held back. A jaxpr that has none stays the same object."""

    def __init__(
        self, rule_for: Callable[[Any], Rule | None], held: list[tuple[Rule, Any]]
    ) -> None:
        self._rule_for, self._held = rule_for, held
        self.within = functools.cache(self._within)

    def _within(self, jaxpr: Any) -> Any:
        equations = list(map(self._equation, jaxpr.eqns))
        return jaxpr if _are_same(equations, jaxpr.eqns) else jaxpr.replace(eqns=equations)

    def _equation(self, equation: Any) -> Any:
        if (rule := self._rule_for(equation)) and not equation.effects:
            self._held.append((rule, equation))
            results = tuple(x.aval for x in equation.outvars)
            params = {"number": len(self._held) - 1, "results": results}
            return equation.replace(primitive=_held, params=params)
        params = {name: self._parameter(x) for name, x in equation.params.items()}
        is_same = _are_same(params.values(), equation.params.values())
        return equation if is_same else equation.replace(params=params)

    def _parameter(self, x: Any) -> Any:
        if isinstance(x, core.Jaxpr):
            return self.within(x)
        if isinstance(x, core.ClosedJaxpr):
            return x if (inner := self.within(x.jaxpr)) is x.jaxpr else x.replace(jaxpr=inner)
        if isinstance(x, tuple) and not _are_same(items := list(map(self._parameter, x)), x):
            return getattr(x, "_make", tuple)(items)
        return x


def _are_same(a: Iterable[Any], b: Iterable[Any]) -> bool:
    return all(x is y for x, y in zip(a, b, strict=True))
