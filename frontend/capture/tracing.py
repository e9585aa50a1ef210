"""Runs a Python function on tracers, to get its IR."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from edgewise.frontend.capture.interception import adapted
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import bind
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import PYTHON_DTYPES, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.mutation import (
    buffers,
    sharing,  # noqa: F401
)
from edgewise.ir.builder import Builder
from edgewise.ir.context import context
from edgewise.ir.core import Function, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import TraceError
from edgewise.ir.location import located
from edgewise.ir.ops.rules import check_shape
from edgewise.ir.parser import MAX_NESTING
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


def trace_flat(
    fn: Callable[..., Any], parameters: Iterable[Parameter], name: str = "", *, nested: bool
) -> Traced:
    """Calls `fn` with a tracer for each parameter. If `nested`, it may use the current trace's."""
    parameters = list(parameters)
    for p in parameters:
        check_shape(f"argument {p.name}", p.type.shape)

    def attempt() -> Traced:
        with Builder(context.builder if nested else None) as builder:
            tracers = [
                Tracer(builder.param(p.type, p.name), p.weak, lent=f"the argument {p.name}")
                for p in parameters
            ]
            values, structure = flat_values(call_user(fn, *tracers), "the result")
            return Traced(builder.finish(values, name), structure, list(builder.captures))

    return attempt() if nested and context.builder else buffers.until_settled(attempt)


def call_user(fn: Callable[..., Any], *args: Any) -> Any:
    """Calls back into the user's code, whose ops take their own lines."""
    if not callable(fn):
        raise TraceError(f"expected a function, but got {fn!r}", "pass the function, uncalled")
    if context.builder and context.builder.depth > MAX_NESTING:
        raise TraceError(
            f"loops, branches and transformations are nested over {MAX_NESTING} deep",
            "both sides of a cond are traced, so write a recursion as a while_loop",
        )
    with located(None):
        try:
            return adapted(fn)(*args)
        except ValueError as error:
            # NumPy wraps the refusal of a tracer that is stored into one of its elements.
            if type(error) is ValueError and isinstance(error.__cause__, TraceError):
                raise error.__cause__ from None
            raise
        except TypeError:
            with contextlib.suppress(ValueError):  # A builtin may have no signature.
                bind(fn, args, {})
            raise


def flat_values(tree: Any, name: str) -> tuple[list[Value], Structure]:
    leaves, structure = trees.flatten(tree)

    def checked(leaf: Any, path: str) -> Value:
        known = isinstance(leaf, Array | Symbolic) or type(leaf) in PYTHON_DTYPES
        return value(leaf if known else host_array(leaf, path))

    return list(map(checked, leaves, trees.leaf_names(structure, name))), structure


def tracers_in(structure: Structure, values: Sequence[Value]) -> Any:
    return trees.unflatten(structure, map(Tracer, values))
