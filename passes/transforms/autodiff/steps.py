"""What both modes need to build a step of a derivative."""

import dataclasses
from collections.abc import Collection, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import region as build_region
from edgewise.ir.calls import Call, is_checked
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.errors import GradientError
from edgewise.ir.location import Location
from edgewise.passes.transforms.replay import without

Derivatives = Sequence[Value | None]
"""A tangent or a cotangent for each of some values. None stands for no differentiable path."""


def gradient_call(op: Op) -> Call:
    """For an op that is in no call. A loop is checked if its body is."""
    return Call(Call.of(op).name, gradient=True, checked=any(map(is_checked, op.regions.values())))


def gradient_location(op: Op) -> Location | None:
    return op.location and dataclasses.replace(op.location, origin=gradient_call(op).label)


def wide_sum(a: Value, b: Value) -> Value:
    wide = dtypes.widened(b.dtype)
    return ops.cast(a, wide) + ops.cast(b, wide)


def or_zeros(g: Value | None, like: Value) -> Value:
    return ops.zeros_like(like) if g is None else g


def placed(positions: Sequence[int], values: Derivatives, count: int) -> list[Value | None]:
    return list(map(dict(zip(positions, values, strict=True)).get, range(count)))


def expansion_of(op: Op) -> Function:
    types = [x.type for x in op.operands]
    return build_region(lambda *xs: op.kind.expanded(xs, op.attrs), types)[0]


def replayed(function: Function) -> Function:
    """The function when it runs a second time: it has printed, and its checks have passed."""
    return without(function, (ops.check, ops.print_))


def require_rule(call: Op, active: Collection[int]) -> None:
    """That a custom function says what its derivative by these operands is."""
    name = call.attrs["name"]
    if any(i >= call.attrs["arguments"] for i in active):
        raise GradientError(
            f"{name} closes over a value that is differentiated, which its rule does not cover",
            "pass that value as an argument, or wrap it in stop_gradient outside the function",
            call.location,
        )
    if not (call.attrs["jvp"] or call.attrs["forward"]):
        raise GradientError(
            f"the rule of {name} was not traced for a derivative of this order",
            "take the derivatives inside the function that you trace, or give to to_jax",
            call.location,
        )
