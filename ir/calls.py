"""Closes runs of ops into `call` ops, and opens them again.

While a function is built its ops lie flat, each tagged with the call that it belongs to. So the
frontend sees how every value was made, and a transform needs no rule for such a call. One that
says how it is differentiated is an op like a loop: it stays whole until `inline_calls`.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.core import OPS, Function, Op, Trait, Value


@dataclass(frozen=True, eq=False)
class Call:
    """The tag of one call's ops. Its fields are the attributes of the `call` op."""

    name: str
    gradient: bool = False
    checked: bool = False

    @staticmethod
    def of(op: Op) -> Call:
        """The tag for a call's body, or for another op as a call of its own."""
        if has_name(op):
            return Call(op.attrs["name"], op.attrs["gradient"], op.attrs["checked"])
        return Call((op.location and op.location.origin) or op.kind.name)

    @property
    def label(self) -> str:
        """For messages."""
        return self.name.removesuffix(" gradient") + " gradient" if self.gradient else self.name


def has_name(op: Op) -> bool:
    return op.kind is OPS["call"]


def is_call(op: Op) -> bool:
    """Whether it is only a name for its body, and so may be opened."""
    return has_name(op) and op.attrs["derivative"] == "body"


def is_remat(op: Op) -> bool:
    return has_name(op) and op.attrs["derivative"] == "remat"


def is_custom(op: Op) -> bool:
    return has_name(op) and op.attrs["derivative"] == "custom"


def is_checked(function: Function) -> bool:
    return any(is_call(op) and op.attrs["checked"] for op in function.walk())


def close_calls(
    ops: Sequence[Op], tags: Mapping[Op, Call], results: Iterable[Value]
) -> tuple[Op, ...]:
    """The ops, with a `call` for each run that has one tag and is more than a single op."""
    runs = [(call, list(run)) for call, run in itertools.groupby(ops, tags.get)]
    closed: list[Op] = []
    needed = set(results)
    for call, run in reversed(runs):
        if call is not None and not _speaks_for_itself(call, run):
            # Tables stay outside, where other calls share them and they can become arguments.
            tables = [op for op in run if _is_table(op)]
            run = [*tables, _closed(call, [op for op in run if not _is_table(op)], needed)]
        needed.update(x for op in run for x in op.operands)
        closed += reversed(run)
    return tuple(reversed(closed))


def _is_table(op: Op) -> bool:
    return any(isinstance(x, np.ndarray) and x.ndim for x in op.attrs.values())


def _speaks_for_itself(call: Call, run: Sequence[Op]) -> bool:
    """Whether the run is one op, on operands that were only promoted and broadcast."""
    if call.gradient or call.checked:
        return not any(op.operands for op in run)
    work = [op for op in run if not _prepares_operand(op)]
    has_loop = any(op.kind.region_names and Trait.ALONG_AXES not in op.kind.traits for op in work)
    return len(work) <= 1 and not has_loop


def _prepares_operand(op: Op) -> bool:
    if Trait.CONVERTS in op.kind.traits:  # A float16 may overflow where the function does not.
        return op.result.dtype != dtypes.f16 or op.operands[0].dtype.itemsize == 1
    return not op.operands or Trait.MOVES in op.kind.traits


def _closed(call: Call, run: Sequence[Op], needed: set[Value]) -> Op:
    """The call takes over the values that later ops read. Its body holds copies of the ops."""
    inside = set(run)
    operands = dict.fromkeys(x for op in run for x in op.operands if x.op not in inside)
    results = [x for op in run for x in op.results if x in needed or op is run[-1]]
    values = {x: Value(x.type, call) for x in operands}
    params = tuple(values.values())
    copies = tuple([_copy(op, values, op.attrs) for op in run])
    body = Function("", params, copies, tuple(map(values.__getitem__, results)))
    attrs = {**OPS["call"].defaults, **vars(call), "body": body}
    closed = Op(OPS["call"], list(operands), attrs, (), run[0].location, None)
    closed.results = tuple(results)
    for x in results:
        x.op = closed
    return closed


def _copy(op: Op, values: dict[Value, Value], attrs: Mapping[str, Any]) -> Op:
    types = [x.type for x in op.results]
    copy = Op(op.kind, [values[x] for x in op.operands], attrs, types, op.location, None)
    values.update(zip(op.results, copy.results, strict=True))
    return copy


def open_calls(
    function: Function,
    in_regions: Callable[[Function], Function] | None = None,
    opens: Callable[[Op], bool] = is_call,
) -> tuple[Function, dict[Op, Call]]:
    """The function with each call's body in its place, and the tags of those ops."""
    if not any(map(opens, function.walk() if in_regions else function.ops)):
        return function, {}
    ops: list[Op] = []
    tags: dict[Op, Call] = {}

    def append(body: Function, args: Iterable[Value], call: Call | None) -> list[Value]:
        values = dict(zip(body.params, args, strict=True))
        for op in body.ops:
            if opens(op):
                tag = call or (Call.of(op) if is_call(op) else None)
                found = append(op.attrs["body"], map(values.__getitem__, op.operands), tag)
                values.update(zip(op.results, found, strict=True))
                continue
            attrs = op.attrs
            if in_regions and op.kind.region_names:
                attrs = {**attrs, **{name: in_regions(x) for name, x in op.regions.items()}}
            ops.append(_copy(op, values, attrs))
            if call is not None:
                tags[ops[-1]] = call
                if op.location and not op.location.origin:  # IR text gives it only to the call.
                    ops[-1].location = dataclasses.replace(op.location, origin=call.label)
        return [values[x] for x in body.results]

    results = tuple(append(function, function.params, None))
    return dataclasses.replace(function, ops=tuple(ops), results=results), tags


def inline_calls(function: Function) -> Function:
    """The function without a `call`, in its loops and branches too. It loses their rules."""
    return open_calls(function, inline_calls, has_name)[0]
