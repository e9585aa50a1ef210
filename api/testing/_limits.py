"""The differences that a backend is allowed: rounding, flushed subnormals and the order of a sum.

Each function looks at one op, on the operands that the backend itself computed.
"""

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.interpreter import evaluate
from edgewise.testing._compare import EXACT, Arrays, Tolerance, wide

ROUNDING = "floats before it differ within tolerance"
SUBNORMALS = "subnormal numbers were read as zero"
ORDER = "a sum was added up in another order"

_ACCUMULATING = (ops.sum_, ops.cumsum, ops.dot, ops.conv, ops.reduce, ops.scatter, ops.multiply_add)
_COMPUTING = (*_ACCUMULATING, ops.clip, ops.relu, ops.relu6, ops.adamax)
_NUDGES = 48


def computes_floats(op: Op) -> bool:
    """Ops that order or move elements do not: they must be exact, on subnormals too."""
    if op.regions and op.kind is not ops.reduce:
        return any(computes_floats(inner) for body in op.regions.values() for inner in body.ops)
    computes = op.kind in _COMPUTING or (op.kind.elementwise and op.kind is not ops.bitcast)
    return computes and any(x.dtype in dtypes.INEXACT for x in (*op.operands, *op.results))


def _has_an_order(op: Op) -> bool:
    """Whether the op adds up floats, as a complex product does too."""
    if op.kind in _ACCUMULATING or any(x.dtype in dtypes.COMPLEX for x in op.operands):
        return True
    return any(_has_an_order(inner) for body in op.regions.values() for inner in body.ops)


def loose_floats(function: Function) -> set[Value]:
    """The floats whose last bits may change with what else the backend is asked for."""
    found: set[Value] = set()
    for op in function.ops:
        if _has_an_order(op) or not found.isdisjoint(op.operands):
            found.update(x for x in op.results if x.dtype in dtypes.INEXACT)
    return found


def on_its_own(op: Op, operands: Arrays, got: Arrays, tolerance: Tolerance) -> set[str] | None:
    """Why `got` is not exactly the op's meaning on these operands. None if nothing allows it."""
    expected = evaluate(op, operands, {})
    if EXACT.agree(expected, got):
        return set()
    if [(x.shape, x.dtype) for x in expected] != [(x.shape, x.dtype) for x in got]:
        return None
    meanings = [expected]
    if computes_floats(op) and any(_is_subnormal(x).any() for x in (*operands, *expected)):
        meanings.append(list(map(_flushed, evaluate(op, list(map(_flushed, operands)), {}))))
    apart = [
        np.logical_and.reduce([tolerance.apart(meaning[i], y) for meaning in meanings])
        for i, y in enumerate(got)
    ]
    if not any(map(np.any, apart)):
        return {SUBNORMALS if len(meanings) > 1 else ROUNDING}
    if op.kind not in _ACCUMULATING or not all(y.dtype in dtypes.INEXACT for y in got):
        return None
    # The error of a sum goes with the size of its terms, which may be far above its own.
    totals = evaluate(op, list(map(_finite_magnitude, operands)), {})
    for a, b, total, wrong in zip(expected, got, totals, apart, strict=True):
        near = np.abs(wide(a) - wide(b)) <= tolerance.around(total, a.dtype)
        if (wrong & ~near & np.isfinite(wide(total))).any():
            return None
    return {ORDER}


def among_others(
    op: Op, operands: Arrays, got: Arrays, meant: Arrays, loose: set[Value], tolerance: Tolerance
) -> set[str] | None:
    """Whether the op may have given `got` because it saw other operands than those shown.

    It may have seen a subnormal that shows as zero, and so have given what the reference `meant`.
    Or it saw other roundings of its `loose` operands.
    """
    expected = evaluate(op, operands, {})
    if [(x.shape, x.dtype) for x in expected] != [(x.shape, x.dtype) for x in got]:
        return None
    wrong = [
        tolerance.apart(a, y) & tolerance.apart(b, y)
        for a, b, y in zip(expected, meant, got, strict=True)
    ]
    if not any(map(np.any, wrong)):
        return {ROUNDING}
    if loose.isdisjoint(op.operands):
        return None
    if computes_floats(op) and op.kind not in (ops.clip, ops.relu, ops.relu6, ops.convert):
        wrong = [
            mask & np.isfinite(wide(a)) & np.isfinite(wide(b))
            for mask, a, b in zip(wrong, expected, got, strict=True)
        ]
    rng = np.random.default_rng(0)
    for _ in range(_NUDGES):
        if not any(map(np.any, wrong)):
            return {ORDER}
        nudged = [
            _nudged(array, tolerance, rng) if x in loose else array
            for x, array in zip(op.operands, operands, strict=True)
        ]
        for i, (a, b, c) in enumerate(zip(expected, got, evaluate(op, nudged, {}), strict=True)):
            if a.dtype in dtypes.INEXACT:
                wrong[i] = wrong[i] & ~(np.abs(wide(a) - wide(b)) <= 2 * np.abs(wide(a) - wide(c)))
            else:
                wrong[i] = wrong[i] & (a == c)
    return None


def _is_subnormal(x: np.ndarray) -> np.ndarray:
    if x.dtype not in dtypes.INEXACT:
        return np.array(False)
    smallest = float(dtypes.finfo(dtypes.real_part(x.dtype)).smallest_normal)
    parts = np.abs([wide(x).real, wide(x).imag])
    return np.asarray(((parts > 0) & (parts < smallest)).any(0))


def _flushed(x: np.ndarray) -> np.ndarray:
    if x.dtype in dtypes.COMPLEX:
        flushed = np.array(x)
        flushed.real, flushed.imag = _flushed(x.real), _flushed(x.imag)
        return flushed
    if x.dtype not in dtypes.FLOAT:
        return x
    return np.where(_is_subnormal(x), np.copysign(0.0, wide(x)).astype(x.dtype), x)


def _finite_magnitude(x: np.ndarray) -> np.ndarray:
    if x.dtype not in dtypes.INEXACT:
        return x
    return np.where(np.isfinite(wide(x)), np.abs(wide(x)), 0).astype(x.dtype)


def _nudged(x: np.ndarray, tolerance: Tolerance, rng: np.random.Generator) -> np.ndarray:
    step = tolerance.around(_finite_magnitude(x), x.dtype) * rng.choice([-1, 1], x.shape)
    return np.asarray(wide(x) + step).astype(x.dtype)
