"""Sees that a user's rule is linear, so that the other mode can be had by transposing it."""

from collections.abc import Callable, Sequence

from edgewise.ir import ops
from edgewise.ir.builder import copy_op, current, inline, region
from edgewise.ir.calls import Call, open_calls
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.errors import GradientError
from edgewise.passes.flow import CONTROL, with_captures
from edgewise.passes.transforms.autodiff.activity import marks_inside, sources


def is_linear(op: Op) -> bool:
    """In all of its float operands together."""
    if op.kind is ops.scatter:
        return op.attrs["combine"] in ("set", "add")
    return bool(op.kind.traits & (Trait.LINEAR | Trait.MOVES))


def _is_linear_in(op: Op, marks: Sequence[int]) -> bool:
    if op.kind in (ops.div, ops.with_slope):
        return not marks[-1]
    if op.kind is ops.multiply_add or Trait.PRODUCT in op.kind.traits:
        return not all(marks[:2])
    return is_linear(op) or op.kind is ops.stop_gradient


def linear_rule(call: Op, name: str, linear: Sequence[int]) -> Function:
    """The call's region `name`, if it is linear in the parameters at these positions."""
    what, other = ("tangents", "reverse") if name == "jvp" else ("cotangents", "forward")
    function: Function = call.attrs[name]

    def refuse(op: Op, culprit: Call) -> GradientError:
        return GradientError(
            f"{call.attrs['name']} has no derivative in {other} mode: "
            f"its rule gives the {what} to {culprit.name}, which is not known to be linear in them",
            "use jvp or jacfwd, or write a custom_vjp" if name == "jvp" else "use grad or jacrev",
            op.location,
        )

    marks = [int(i in linear) for i in range(len(function.params))]
    return region(lambda *xs: _build(function, xs, marks, None, refuse), function.param_types)[0]


def _build(
    function: Function,
    args: Sequence[Value],
    marks: Sequence[int],
    around: Call | None,
    refuse: Callable[[Op, Call], GradientError],
) -> list[Value]:
    """A custom function of a tangent gives way to its body, which is what the rule computes."""
    function, tags = open_calls(function)
    reach = sources(function, marks)

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        given, tag = [reach[x] for x in op.operands], around or tags.get(op)

        def run(name: str, xs: Sequence[Value]) -> list[Value]:
            return _build(op.attrs[name], xs, marks_inside(op, given), tag, refuse)

        with current().calling(tags.get(op)):
            if any(given) and op.kind is ops.call:
                return run("body", operands)
            if any(given) and op.kind in CONTROL:
                return with_captures(op, operands, run)
            # Our own derivatives are linear, though they may test their operand for its range.
            only_looks = not any(reach[x] for x in op.results)
            is_ours = tag is not None and (tag.gradient or only_looks)
            if any(given) and not (is_ours or op.has_effect or _is_linear_in(op, given)):
                raise refuse(op, tag or Call.of(op))
            return copy_op(op, operands)

    return inline(function, args, build)
