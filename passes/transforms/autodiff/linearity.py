"""Sees that a user's rule is linear, so that the other mode can be had by transposing it.

Each op on a differentiable path from a tangent must be linear. Any other look at a tangent must
stay inside one of our own functions, which test ranges that way. No other value may be added in.
"""

import dataclasses
import functools
import operator
from collections.abc import Collection, Iterator, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, inline, region
from edgewise.ir.calls import Call, open_calls
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.errors import GradientError
from edgewise.passes.flow import Flow, carried_count, is_control, with_captures
from edgewise.passes.rewriter import remove_dead_code
from edgewise.passes.transforms.autodiff.activity import feeding, useful_values
from edgewise.passes.transforms.autodiff.steps import replayed

_TANGENT, _ZERO = 1, 2
"""The marks of a value that is computed from a tangent in any way, and from a constant 0."""


def is_linear(op: Op) -> bool:
    """In all of its float operands together."""
    if op.kind is ops.scatter:
        return op.attrs["combine"] in ("set", "add")
    return bool(op.kind.traits & (Trait.LINEAR | Trait.MOVES))


def _is_linear_in(op: Op, moving: Sequence[bool]) -> bool:
    if op.kind is ops.div:
        return not moving[1]
    if op.kind is ops.with_slope:
        return not (moving[1] and moving[2])
    if op.kind is ops.multiply_add or Trait.PRODUCT in op.kind.traits:
        return not all(moving[:2])
    return is_linear(op)


def _zero_mark(x: Value) -> int:
    number = ops.constant_value(x)
    return _ZERO if number is not None and not number.any() else 0


def _through(op: Op, marks: list[int]) -> list[int]:
    if is_control(op):
        return _flow.out_of_regions(op, marks)
    return [functools.reduce(operator.or_, marks, _zero_mark(y)) for y in op.results]


_flow: Flow = Flow(_through)


def linear_rule(call: Op, name: str, linear: Collection[int], fixed: Sequence[Value]) -> Function:
    """The call's region `name`, if it is linear in the parameters at these positions.

    `fixed` has the values of its last ones.
    """
    rule: Function = call.attrs[name]
    own = rule.params[: len(rule.params) - len(fixed)]
    marks = [_TANGENT * (i in linear and x.dtype in dtypes.INEXACT) for i, x in enumerate(own)]
    marks += map(_zero_mark, fixed)
    tangents = rule.results[len(call.results) if name == "jvp" else 0 :]
    floats = tuple(x for x in tangents if x.dtype in dtypes.INEXACT)
    needed = remove_dead_code(replayed(dataclasses.replace(rule, results=floats)))
    faults = list(_faults(needed, marks, range(len(floats)), None))
    if not all(_flow.out_of(needed, marks)):
        faults.append(("it gives a value that does not depend on them", call))
    if not faults:
        return region(lambda *xs: _without_rules(rule, xs, marks), rule.param_types)[0]
    what, other = ("tangents", "reverse") if name == "jvp" else ("cotangents", "forward")
    raise GradientError(
        f"{call.attrs['name']} has no derivative in {other} mode, since its rule is not known to "
        f"be linear in the {what}: {faults[0][0]}",
        "use jvp or jacfwd, or write a custom_vjp" if name == "jvp" else "use grad or jacrev",
        faults[0][1].location,
    )


def _without_rules(function: Function, args: Sequence[Value], given: list[int]) -> list[Value]:
    """A custom function of a tangent gives way to its body, which is what the rule computes."""
    function = open_calls(function)[0]
    marks = _flow.within(function, given)

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        def run(name: str, xs: Sequence[Value]) -> list[Value]:
            inner = _flow.into_regions(op, [marks[x] for x in op.operands])
            return _without_rules(op.attrs[name], xs, inner)

        if not is_control(op) or not any(marks[x] & _TANGENT for x in op.operands):
            return copy_op(op, operands)
        return run("body", operands) if op.kind is ops.call else with_captures(op, operands, run)

    return inline(function, args, build)


def _faults(
    function: Function, given: list[int], wanted: Collection[int], around: Call | None
) -> Iterator[tuple[str, Op]]:
    function, tags = open_calls(function)
    marks = _flow.within(function, given)
    useful = useful_values(function, [mark & _TANGENT for mark in given], wanted)

    def escapes(x: Value, reader: Op | None) -> bool:
        """Whether x, which is no linear function of a tangent, leaves the function that made it."""
        if around or x in useful or not marks[x] & _TANGENT or x.op is None or _is_gate(x, reader):
            return False
        return x.op not in tags or reader is None or tags[x.op] is not tags.get(reader)

    def gives(op: Op) -> tuple[str, Op]:
        return f"it gives them to {(around or tags.get(op) or Call.of(op)).name}", op

    for op in function.ops:
        yield from (gives(x.op) for x in op.operands if x.op and escapes(x, op))
        if not (needed := [r for r, y in enumerate(op.results) if y in useful]):
            continue
        if is_control(op):
            inner = _flow.into_regions(op, [marks[x] for x in op.operands])
            if op.kind in (ops.scan, ops.while_):  # What is carried may be needed in the next step.
                carried = carried_count(op)
                needed += [i for i in feeding(op, needed) if i < carried]
            for name, body in op.regions.items():
                if name == "body" or op.kind is ops.cond:
                    yield from _faults(body, inner, needed, around or tags.get(op))
        elif not _is_linear_in(op, [x in useful for x in op.operands]):
            yield gives(op)
        elif op.kind in (ops.add, ops.sub) and not all(marks[x] for x in op.operands):
            yield "it adds a value that does not depend on them", op
    results = (function.results[r] for r in wanted)
    yield from (gives(y.op) for y in results if y.op and escapes(y, None))


def _is_gate(x: Value, reader: Op | None) -> bool:
    """`vmap` closes a lane so: `select(live, t, stop_gradient(t))`."""
    held = x.made_by(ops.stop_gradient)
    return bool(held and reader and reader.operands[1:] == (*held.operands, x))
