"""Turns run-time checks into data: one more result, the status, names the first that failed.

The status is i64[3]: 0 or the failed check's number from 1, then that check's two details.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, inline, region
from edgewise.ir.calls import has_name
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.errors import ERROR_KINDS, EdgewiseError, fill
from edgewise.ir.location import Location
from edgewise.ir.ops.effects import MAX_DETAILS
from edgewise.ir.types import TensorType

_FIELD = TensorType((), dtypes.i64)
_FIELDS = 1 + MAX_DETAILS
STATUS = TensorType((_FIELDS,), dtypes.i64)


class Failure(NamedTuple):
    """What one check raises."""

    error: str
    message: str
    hint: str
    location: Location | None

    def exception(self, details: Sequence[int]) -> EdgewiseError:
        message, hint = fill(self.message, details), fill(self.hint, details)
        return ERROR_KINDS[self.error](message, hint, self.location)


def thread_status(function: Function) -> tuple[Function, list[Failure]]:
    """Needs a decomposed function. One without checks is returned as it is."""
    failures: list[Failure] = []
    if not function.has_effect:
        return function, failures
    with Builder() as builder:
        args = builder.params_like(function)
        threaded = _thread(function, [ops.splat(0, _FIELD)] * _FIELDS, args, failures)
        status, results = ops.split(threaded, _FIELDS)
        packed = ops.concat(*(ops.reshape(field, shape=(1,)) for field in status), axis=0)
        return builder.finish([*results, packed], function.name), failures


def _thread(
    function: Function, status: Sequence[Value], args: Sequence[Value], failures: list[Failure]
) -> list[Value]:
    """Builds the function, and returns the status after it followed by its results."""

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        nonlocal status
        if not op.has_effect and not (failures and _may_not_end(op)):
            return copy_op(op, operands)
        if has_name(op):
            return inline(op.attrs["body"], operands, build)
        rule = _RULES.get(op.kind)
        if rule is None:
            message = f"no status can be threaded through {op.kind.name}"
            raise EdgewiseError(message, "run the decompose pass first")
        status, results = ops.split(rule(op, status, operands, failures), _FIELDS)
        return results

    results = inline(function, args, build)
    return [*status, *results]


def _may_not_end(op: Op) -> bool:
    """After a failure, a loop's test may see values for which it was not written."""
    loops = (x for region in op.regions.values() for x in region.walk())
    return any(x.kind is ops.while_ and not _is_counted(x) for x in (op, *loops))


def _is_counted(loop: Op) -> bool:
    """As a scan or a limit makes it: its first value goes up by 1, and has a constant bound."""
    test, body = loop.attrs["test"], loop.attrs["body"]
    both = test.results[0].made_by(ops.and_)
    bound = (both.operands[0] if both else test.results[0]).made_by(ops.lt)
    step = body.results[0].made_by(ops.add) if body.results else None
    if not bound or not step or not bound.operands[1].made_by(ops.constant, ops.dim):
        return False
    is_first = bound.operands[0] is test.params[0] and step.operands[0] is body.params[0]
    is_integer = step.result.dtype == dtypes.i64
    return is_first and is_integer and bool(ops.splat_value(step.operands[1]) == 1)


def _check(
    op: Op, status: Sequence[Value], operands: Sequence[Value], failures: list[Failure]
) -> Sequence[Value]:
    if op.attrs["formatted"]:
        raise EdgewiseError("no status holds this check's details", "run narrow-checks first")
    ok, *details = operands
    failures.append(Failure(op.attrs["error"], op.attrs["message"], op.attrs["hint"], op.location))
    if ok.rank and details:
        ok, *details = (ops.reshaped(x, [ok.type.size]) for x in operands)
        position = ops.iota(axis=0, shape=ok.shape, dtype=dtypes.i64)
        none = dtypes.limits(dtypes.i64)[1]
        failing = ops.select(ok, none, position)
        (first,) = ops.fold([failing], [none], lambda a, b: [ops.minimum(a, b)], [0])
        ok, details = ops.eq(first, none), [ops.gather(x, first, axes=(0,)) for x in details]
    elif ok.rank:
        ok = ops.all_(ok)
    is_first = ~ok & ops.eq(status[0], 0)
    reported = [len(failures), *details]
    changed = [ops.select(is_first, new, old) for new, old in zip(reported, status, strict=False)]
    return [*changed, *status[len(changed) :]]


def _cond(
    op: Op, status: Sequence[Value], operands: Sequence[Value], failures: list[Failure]
) -> Sequence[Value]:
    return ops.build_cond(
        operands[0],
        lambda: _thread(op.attrs["if_true"], status, operands[1:], failures),
        lambda: _thread(op.attrs["if_false"], status, operands[1:], failures),
    )


def _while(
    op: Op, status: Sequence[Value], operands: Sequence[Value], failures: list[Failure]
) -> Sequence[Value]:
    """The test may hold checks too, so it runs before the loop and after each iteration."""
    state, fixed = ops.split(operands, len(op.results))

    def tested(values: Sequence[Value]) -> list[Value]:
        status, state = ops.split(values, _FIELDS)
        *status, go_on = _thread(op.attrs["test"], status, [*state, *fixed], failures)
        return [go_on & ops.eq(status[0], 0), *status, *state]

    def body(_: Value, *values: Value) -> list[Value]:
        status, state = ops.split(values, _FIELDS)
        return tested(_thread(op.attrs["body"], status, [*state, *fixed], failures))

    return ops.build_while(lambda go_on, *_: go_on, body, tested([*status, *state]))[1:]


def _kernel(
    op: Op, status: Sequence[Value], operands: Sequence[Value], failures: list[Failure]
) -> Sequence[Value]:
    def threaded(*values: Value) -> list[Value]:
        return _thread(op.attrs["body"], values[:_FIELDS], values[_FIELDS:], failures)

    body, _ = region(threaded, [x.type for x in (*status, *operands)])
    moved = (i + _FIELDS if i >= 0 else i for i in op.attrs["in_place"])
    in_place = (*[-1] * _FIELDS, *moved) if op.attrs["in_place"] else ()
    attrs = {**op.attrs, "in_place": in_place, "checked": True, "body": body}
    return ops.kernel.many(*status, *operands, **attrs)


_RULES = {ops.check: _check, ops.cond: _cond, ops.while_: _while, ops.kernel: _kernel}
