"""How far a backend may be from the interpreter, by docs/semantics.md.

The program is interpreted several times more, using up that freedom: subnormals may be flushed,
and sums, elementary functions and complex arithmetic are rounded carelessly, so that what
overflows in them becomes anything. An element that all those runs agree on must come out exactly.
"""

from unittest import mock

import numpy as np
from oracles import differences

from edgewise.ir import dtypes, interpreter, ops

RUNS = 12

_EXACT = {
    *(ops.neg, ops.select, ops.real, ops.imag, ops.complex_, ops.bitcast),
    *(ops.stop_gradient, ops.with_slope),
}
_EXACT_BUT_FOR_SUBNORMALS = {
    *(ops.eq, ops.ne, ops.lt, ops.le, ops.gt, ops.ge, ops.maximum, ops.minimum, ops.convert),
    *(ops.clip, ops.relu, ops.relu6, ops.sign, ops.floor, ops.ceil, ops.round_),
}
_ROUNDED_ONCE = {ops.add, ops.sub, ops.mul, ops.div, ops.sqrt, ops.abs_}
_SUMS = {"sum", "dot", "cumsum", "conv"}
_ANYTHING = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -1000.0]

_evaluate = interpreter.evaluate


def adds_up(op):
    """Whether the op sums floats, in an order that is left open."""
    is_sum = op.kind.name in _SUMS or op.attrs.get("combine") == "add"
    return is_sum and op.results[0].dtype in dtypes.INEXACT


def is_regrouped(op):
    """A sum of floats, or their running product."""
    return adds_up(op) or (op.attrs.get("combine") == "mul" and op.result.dtype in dtypes.INEXACT)


def is_complex(op):
    return any(x.dtype in dtypes.COMPLEX for x in op.operands)


def takes_an_angle(op):
    is_logarithm = op.kind in (ops.log, ops.log1p, ops.pow_)
    return op.kind is ops.atan2 or (is_logarithm and op.result.dtype in dtypes.COMPLEX)


def _sizes(x):
    return np.abs(x.astype(np.complex128))


def _without_subnormals(x):
    if x.dtype in dtypes.COMPLEX:
        return ops.complex_.reference_rule(*map(_without_subnormals, (x.real, x.imag)))
    tiny = float(dtypes.finfo(dtypes.widened(x.dtype)).tiny)
    return np.where(_sizes(x) < tiny, np.copysign(np.zeros_like(x), x), x)


def _is_wild(x):
    """Where a product of two such numbers could leave the normal range."""
    if x.dtype not in dtypes.INEXACT:
        return np.zeros(x.shape, bool)
    info, size = dtypes.finfo(dtypes.widened(x.dtype)), _sizes(x)
    return ~(size < np.sqrt(float(info.max))) | ((size > 0) & (size < np.sqrt(float(info.tiny))))


class _Careless:
    """Stands in for `interpreter.evaluate`. Run 0 rounds up, 1 down, and the others at random."""

    def __init__(self, run):
        self._run, self._rng = run, np.random.default_rng(run)

    def __call__(self, op, arrays, sizes):
        kind = op.kind
        is_as_written = kind in _ROUNDED_ONCE and arrays[0].dtype not in dtypes.COMPLEX
        may_flush = kind is ops.select or op.attrs.get("combine") in ("min", "max")
        if kind in _EXACT_BUT_FOR_SUBNORMALS or is_as_written or may_flush:
            return list(map(self._flushed, _evaluate(op, list(map(self._flushed, arrays)), sizes)))
        if takes_an_angle(op):
            arrays = list(map(self._flushed, arrays))
        results = _evaluate(op, arrays, sizes)
        if adds_up(op):
            return [self._careless_sum(op, arrays, sizes, *results)]
        if is_regrouped(op):
            (x,), axis = results, op.attrs["axis"]
            wild = np.logical_or.accumulate(_is_wild(arrays[0]) | _is_wild(x), axis)
            return [self._blurred(x, _sizes(x), 4 + x.shape[axis], wild)]
        if kind is ops.adamax or (kind.elementwise and kind not in _EXACT):
            return [
                self._careless(op, arrays, results, x) if x.dtype in dtypes.INEXACT else x
                for x in results
            ]
        return results

    def _flushed(self, x):
        if x.dtype in dtypes.COMPLEX:
            return ops.complex_.reference_rule(self._flushed(x.real), self._flushed(x.imag))
        if x.dtype not in dtypes.FLOAT or (self._run and self._rng.random() < 0.5):
            return x
        return _without_subnormals(x)

    def _careless(self, op, arrays, results, x):
        wild = np.any(np.broadcast_arrays(*map(_is_wild, [*arrays, *results])), axis=0)
        size, ulps = _sizes(x), 32
        is_chain = x.dtype in dtypes.COMPLEX and op.kind not in _ROUNDED_ONCE
        if is_chain or op.kind in (ops.adamax, ops.multiply_add):
            size = size + sum(map(_sizes, arrays[:4]))
        if op.kind is ops.pow_ and x.dtype in dtypes.COMPLEX:
            # NumPy too takes exp(b * log(a)), which magnifies the two roundings in its exponent.
            ulps = ulps + 2 * _sizes(arrays[1] * np.log(np.where(arrays[0] == 0, 1, arrays[0])))
        return self._blurred(x, size, ulps, wild)

    def _careless_sum(self, op, arrays, sizes, x):
        def magnitudes(y):
            return (
                np.where(_is_wild(y), np.nan, _sizes(y)).astype(y.dtype)
                if y.dtype == x.dtype
                else y
            )

        size = _sizes(*_evaluate(op, list(map(magnitudes, arrays)), sizes))
        terms = max(y.size for y in arrays)
        return self._blurred(x, size, 4 + np.sqrt(terms), ~np.isfinite(size))

    def _blurred(self, x, size, ulps, wild):
        """Half precision is computed in float32, and then rounded or not."""
        own, wide = dtypes.finfo(x.dtype), dtypes.finfo(dtypes.widened(x.dtype))
        error = size * ulps * float(wide.eps)
        if x.dtype in dtypes.HALF:
            error += (_sizes(x) + float(own.tiny)) * float(own.eps)

        def part(y):
            direction = (
                (1, -1)[self._run] if self._run < 2 else self._rng.uniform(-1.5, 1.5, y.shape)
            )
            y = y.astype(np.float64) + direction * error
            y = np.where(y == 0, np.copysign(0, direction), y)
            return np.where(
                wild,
                _ANYTHING[self._run]
                if self._run < len(_ANYTHING)
                else self._rng.choice(_ANYTHING, y.shape),
                y,
            )

        if x.dtype in dtypes.COMPLEX:
            return ops.complex_.reference_rule(part(x.real), part(x.imag)).astype(x.dtype)
        return part(x).astype(x.dtype)


def careless_runs(run):
    """What `run()`, which calls the interpreter, gives under each way of using the freedom."""
    outcomes = []
    for number in range(RUNS):
        with mock.patch.object(interpreter, "evaluate", _Careless(number)):
            outcomes.append(run())
    return outcomes


def with_angles_flushing(run):
    """What `run()` gives if only the ops that `takes_an_angle` flush, as after `harden`."""

    def evaluate(op, arrays, sizes):
        if op.kind is ops.kernel:  # It keeps them.
            with mock.patch.object(interpreter, "evaluate", _evaluate):
                return _evaluate(op, arrays, sizes)
        flushes = takes_an_angle(op)
        return _evaluate(op, list(map(_without_subnormals, arrays)) if flushes else arrays, sizes)

    with mock.patch.object(interpreter, "evaluate", evaluate):
        return run()


def beyond(got, want, variants):
    """Where `got` differs from `want` by more than the variants of `want` explain."""
    if want.dtype in dtypes.COMPLEX:
        parts = (np.real, np.imag)
        return np.any([beyond(p(got), p(want), list(map(p, variants))) for p in parts], axis=0)
    is_firm = ~np.any([differences(x, want) for x in variants], axis=0)
    if want.dtype not in dtypes.FLOAT:
        return is_firm & (got != want)
    with np.errstate(all="ignore"):
        distance, *others = (
            np.abs(x.astype(np.float64) - want.astype(np.float64)) for x in (got, *variants)
        )
        spread = np.max(others, axis=0)
        return np.where(
            is_firm, differences(got, want), np.isfinite(spread) & ~(distance <= 4 * spread)
        )
