"""Runs the part of a rolled loop that needs no data, as Python would have.

That shows whether its numbers fit: a factorial or a hash outgrows 64 bits within a few dozen steps.
It also gives what they are afterwards, so that later code finds Python's numbers.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.ir import dims, ops
from edgewise.ir.core import Op, Value

Known = dict[Value, Any]

_OF_NUMBERS = ("DTypeError", "NumericsError")


def rehearse(
    body: Sequence[Op],
    starts: Mapping[Value, Value],
    nexts: Mapping[Value, Value],
    exits: Sequence[Value],
    steps: int,
) -> tuple[Known, bool]:
    """The parameters that are known after so many steps, and whether one of `exits` came first.

    `starts` has a value from outside for each parameter, and `nexts` one for each that is carried.
    """
    scalars = ((x, ops.splat_value(y)) for x, y in starts.items() if not x.rank)
    known = {x: number for x, number in scalars if number is not None}
    with np.errstate(all="ignore"):
        for _ in range(steps):
            after = _run(body, known)
            known = {x: after[y] for x in starts if (y := nexts.get(x, x)) in after}
            if any(known.get(x) for x in exits):
                return known, True
    return known, False


def _run(body: Sequence[Op], known: Known) -> Known:
    for op in body:
        if op.kind is ops.cond:
            test, operands = known.get(op.operands[0]), op.operands[1:]
            if test is None:  # Either side may be taken.
                for side in op.regions:
                    _call(op, side, operands, known)
            else:
                known |= _call(op, "if_true" if test else "if_false", operands, known)
        elif op.kind is ops.call:
            known |= _call(op, "body", op.operands, known)
        elif op.kind is ops.while_ or (op.kind is ops.scan and not op.attrs["scanned"]):
            _call(op, "body", op.operands, known)  # One step. It has had its own rehearsal.
        elif all(x in known for x in op.operands) and _needs_nothing_else(op):
            found = op.kind.reference_rule(*map(known.get, op.operands), **op.attrs)
            known.update(zip(op.results, [np.asarray(found)], strict=False))
    return known


def _needs_nothing_else(op: Op) -> bool:
    if op.kind is ops.check:
        return op.attrs["error"] in _OF_NUMBERS
    is_named = any(isinstance(x, dims.Symbolic) for x in op.attrs.values())
    is_scalar = len(op.results) == 1 and not op.result.rank
    return is_scalar and not (op.regions or op.has_effect or is_named)


def _call(op: Op, name: str, operands: Sequence[Value], known: Known) -> Known:
    region = op.attrs[name]
    pairs = zip(region.params, operands, strict=True)
    inner = _run(region.ops, {x: known[y] for x, y in pairs if y in known})
    return {x: inner[y] for x, y in zip(op.results, region.results, strict=True) if y in inner}
