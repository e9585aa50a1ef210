"""Holds derivatives against differences of a function's definition, taken in mpmath.

With enough digits, one tiny step serves a float type's whole range. So the oracle knows no rule
of differentiation, and shares no formula with the product.
"""

import dataclasses
import functools
from collections.abc import Callable

import mpmath
import numpy as np
from ml_dtypes import bfloat16, finfo

import edgewise as ew
from edgewise.ir import ops

FLOATS = tuple(map(np.dtype, [np.float16, bfloat16, np.float32, np.float64]))
exactly = np.frompyfunc(mpmath.mpf, 1, 1)


def _exp(x):
    """Far out of every type's range, mpmath would be slow."""
    return mpmath.exp(min(x, 3000)) if x > -3000 else mpmath.mpf(0)


exp = np.frompyfunc(_exp, 1, 1)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def logsumexp(x):
    return max(x) + mpmath.log(sum(exp(x - max(x))))


@dataclasses.dataclass(frozen=True)
class Sweep:
    """`function` maps rows of numbers to rows, and `definition` one row of mpmath's numbers.

    `wobble` allows the change that so many epsilons in each argument make, as beside a zero of a
    derivative. `jointly` measures errors against the largest derivative at the point.
    `normal` leaves out the points where any output overflows or underflows.
    """

    function: Callable
    definition: Callable
    points: Callable
    ulps: float = 8
    wobble: float = 0
    jointly: bool = False
    normal: bool = False
    dtypes: tuple = FLOATS

    def at(self, row):
        """The outputs, which are NaN outside the domain."""
        try:
            found = np.ravel(np.array(self.definition(row), object))
        except ZeroDivisionError:
            return np.array([mpmath.nan])
        return np.array([mpmath.nan if isinstance(y, mpmath.mpc) else mpmath.mpf(y) for y in found])


def _digits(info):
    return mpmath.workprec(3 * max(info.maxexp, 64) + 120)


def _differences(sweep, row, info):
    """[output, input]. It is NaN at a kink or a jump, and where the output is out of range."""
    tiny = mpmath.mpf(float(info.tiny))
    step, here = tiny * 2.0**-40, sweep.at(row)
    if sweep.normal and not all(y == 0 or tiny <= abs(y) < float(info.max) for y in here):
        return np.full((len(here), len(row)), mpmath.nan)

    def slope(y, below, above):
        is_smooth = abs(above + below - 2 * y) <= abs(above - below) * 2.0**-20 + step * tiny
        is_in_range = abs(y) < float(info.max)
        return (above - below) / (2 * step) if is_smooth and is_in_range else mpmath.nan

    sides = [(sweep.at(row - move), sweep.at(row + move)) for move in np.eye(len(row)) * [step]]
    return np.array([np.frompyfunc(slope, 3, 1)(here, *pair) for pair in sides]).T


@functools.cache
def _expected(sweep, dtype):
    points, info = sweep.points(dtype), finfo(dtype)
    with _digits(info):
        found = [_differences(sweep, exactly(row.astype(float)), info) for row in points]
    return points, np.array(np.broadcast_arrays(*found)).astype(float)


def _sensitivity(sweep, row, info):
    """What an epsilon in each argument does to the derivatives."""
    with _digits(info):
        row, nudge = exactly(row.astype(float)), 2.0**-80
        here = _differences(sweep, row, info)
        factors = 1 + np.eye(len(row)) * [mpmath.mpf(nudge)]
        changes = sum(abs(_differences(sweep, row * each, info) - here) for each in factors)
        return np.nan_to_num((changes / nudge * float(info.eps)).astype(float))


def ops_of(sweep):
    traced = ew.trace(sweep.function, sweep.points(sweep.dtypes[0]))
    return {op.kind for op in traced._function.walk()}


def jacobian(function, x):
    """[row, output, input]."""
    count = function(x).reshape(len(x), -1).shape[1]
    y, pull_back = ew.vjp(function, np.repeat(x, count, axis=0))
    (found,) = pull_back(np.tile(np.eye(count, dtype=y.dtype), (len(x), 1)).reshape(y.shape))
    return found.reshape(len(x), count, -1)


@np.errstate(all="ignore")
def _faults(sweep, got, target):
    info, (points, want) = finfo(got.dtype), _expected(sweep, got.dtype)
    # Half precision is computed in float32, and rounded once or twice.
    error = min(sweep.ulps, 2) if info.bits == 16 else sweep.ulps
    if target == "iree" and info.bits == 64 and ops.pow_ in ops_of(sweep):
        error += 710  # IREE has only exp(b * log(a)), and no wider type for the logarithm.
    error *= float(info.eps)
    sizes = np.fmax.reduce(abs(want), (1, 2), keepdims=True) if sweep.jointly else abs(want)
    counts = (abs(want) + error * sizes < float(info.max)) & (sizes < float(info.max))
    assert counts.mean() > 0.1, "too few points are in the domain"
    with np.errstate(invalid="ignore"):  # A subnormal may be flushed.
        excess = abs(got.astype(float) - want) - error * sizes - float(info.tiny)
    is_off = counts & ~(excess <= 0)
    for i in np.flatnonzero(is_off.any((1, 2))):
        if sweep.wobble:
            is_off[i] &= ~(excess[i] <= sweep.wobble * _sensitivity(sweep, points[i], info))
        for j, k in np.argwhere(is_off[i])[:1]:
            at = points[i].astype(float).tolist()
            yield f"{got.dtype} at {at}: dy{j}/dx{k} is {got[i, j, k]}, not {want[i, j, k]}"


def assert_first_derivatives(jit, sweep):
    """They are close wherever they and the result are representable."""
    points = [_expected(sweep, dtype)[0] for dtype in sweep.dtypes]
    found = jit(lambda points: [jacobian(sweep.function, x) for x in points])(points)
    faults = [list(_faults(sweep, got, jit.keywords.get("target"))) for got in found]
    shown = [line for lines in faults for line in lines[:: len(lines) // 4 + 1]]
    assert not shown, "\n".join([f"{list(map(len, faults))} points are off:", *shown])


def assert_second_derivatives(sweep, points):
    """Along one direction, in float64, at those of the points where the function is smooth."""
    rng = np.random.default_rng(0)
    direction = rng.uniform(0.5, 1.5, points.shape[1])
    with mpmath.workdps(100):
        move = direction * [step := mpmath.mpf(2) ** -100]
        near = [[sweep.at(exactly(row) + k * move) for k in range(-2, 3)] for row in points]
        bends = np.array(
            np.broadcast_arrays(*(np.diff(np.broadcast_arrays(*y), 2, 0) / step**2 for y in near))
        )
    weights = rng.uniform(0.5, 1.5, bends.shape[-1])
    left, want, right = (bends.astype(float) @ weights).T
    is_smooth = np.isclose(left, want) & np.isclose(right, want)
    assert is_smooth.any()

    def along(function):
        return lambda x: ew.grad(lambda x: function(x).sum())(x) @ direction

    second = along(along(lambda x: sweep.function(x).reshape(len(x), -1) @ weights))
    got = ew.jit(second, backend="reference")(points[is_smooth])
    np.testing.assert_allclose(got, want[is_smooth], rtol=1e-9, atol=1e-12)
