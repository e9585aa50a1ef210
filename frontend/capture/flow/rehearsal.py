"""Runs the part of a loop's body that needs no data, to see whether its numbers still fit.

Python's integers have no limit, and traced ones have 64 bits. A factorial or a hash outgrows those
within a few dozen steps, and its loop is then left to Python.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from edgewise.ir import dims, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.errors import DTypeError, NumericsError
from edgewise.ir.interpreter import evaluate

_STEPS = 256
_OF_NUMBERS = ("DTypeError", "NumericsError")

Known = dict[Value, np.ndarray]


def _run(body: Sequence[Op], known: Known) -> Known:
    for op in body:
        given = [known.get(x) for x in op.operands]
        if op.kind is ops.cond:  # If the data decides, either side may be taken.
            for name in ["if_true", "if_false"] if given[0] is None else [_side(given[0])]:
                found = _call(op, name, given[1:])
            known |= found if given[0] is not None else {}
        elif op.kind is ops.call:
            known |= _call(op, "body", given)
        elif op.kind is ops.while_ or (op.kind is ops.scan and not op.attrs["scanned"]):
            _call(op, "body", given)  # Its first step. Its own rehearsal has seen more.
        elif _needs_nothing_else(op) and not any(x is None for x in given):
            known.update(zip(op.results, evaluate(op, given, {}), strict=True))  # type: ignore[arg-type]
    return known


def _side(test: np.ndarray) -> str:
    return "if_true" if test else "if_false"


def _needs_nothing_else(op: Op) -> bool:
    is_named = any(isinstance(x, dims.Symbolic) for x in op.attrs.values())
    if op.kind is ops.check:
        return op.attrs["error"] in _OF_NUMBERS
    return not (op.regions or op.has_effect or is_named or any(x.rank for x in op.results))


def _call(op: Op, name: str, given: Sequence[np.ndarray | None]) -> Known:
    region = op.attrs[name]
    pairs = zip(region.params, given, strict=True)
    inner = _run(region.ops, {x: value for x, value in pairs if value is not None})
    return {x: inner[y] for x, y in zip(op.results, region.results, strict=True) if y in inner}


def fails_without_data(
    body: Sequence[Op], starts: Mapping[Value, Value], nexts: Mapping[Value, Value], count: int
) -> bool:
    """`starts` has a value from outside for each parameter, and `nexts` one for the carried."""
    known = {x: found for x, y in starts.items() if (found := ops.splat_value(y)) is not None}
    known = {x: found for x, found in known.items() if not x.rank}
    try:
        for _ in range(min(count, _STEPS)):
            after = _run(body, known)
            known = {x: after[y] for x in starts if (y := nexts.get(x, x)) in after}
    except (DTypeError, NumericsError):
        return True
    return False
