"""Runs a Python function on tracers, to get its IR."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import call_user, flat_values
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import ops
from edgewise.ir.builder import Builder
from edgewise.ir.context import context
from edgewise.ir.core import Function, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.ops.rules import check_shape
from edgewise.ir.types import TensorType


class Parameter(NamedTuple):
    name: str
    type: TensorType
    weak: bool = False


class Traced(NamedTuple):
    function: Function
    results: Structure
    captured: list[Value]
    """Values of the enclosing trace. They are the function's last parameters."""


class _Trace(Builder):
    def size_as_number(self, size: Symbolic) -> MutableTracer:
        return MutableTracer(ops.dim(size=size), weak=True)


def trace_flat(
    fn: Callable[..., Any], parameters: Iterable[Parameter], name: str = "", *, nested: bool
) -> Traced:
    """Calls `fn` with a tracer for each parameter. If `nested`, it may use the current trace's."""
    parameters = list(parameters)
    for p in parameters:
        check_shape(f"argument {p.name}", p.type.shape)

    def attempt() -> Traced:
        with _Trace(context.builder if nested else None) as builder:
            tracers = [
                MutableTracer(builder.param(p.type, p.name), p.weak, lent=f"the argument {p.name}")
                for p in parameters
            ]
            values, structure = flat_values(call_user(fn, *tracers), "the result")
            return Traced(builder.finish(values, name), structure, list(builder.captures))

    return attempt() if nested and context.builder else buffers.until_settled(attempt)
