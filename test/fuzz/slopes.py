"""Holds a program's gradient against finite differences, which need no derivative rule."""

import numpy as np

import edgewise as ew
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.interpreter import interpret
from edgewise.passes.transforms.autodiff import linearize

STEP = 1e-6
TOLERANCE = 1e-5


def _is_measurable(function):
    """Whether a small step shows in the results, and all of it is meant to be in the gradient."""

    def is_fine(op):
        if op.kind is ops.constant and op.result.dtype in dtypes.INEXACT:
            sizes = np.abs(op.attrs["value"])
            if np.any(np.isfinite(sizes) & (sizes != 0) & ((sizes > 1e4) | (sizes < 1e-12))):
                return False
        narrow = dtypes.INEXACT - {dtypes.f64, dtypes.c128}
        hides_slope = op.kind in (ops.stop_gradient, ops.with_slope, ops.bitcast)
        return not hides_slope and narrow.isdisjoint(x.dtype for x in op.results)

    return all(map(is_fine, function.walk()))


def _gradient(function, args, weights, moved):
    with Builder() as builder:
        params = [builder.param(x.type) for x in function.params]
        seeds = [builder.param(x.type) if x.dtype == dtypes.f64 else None for x in function.results]
        found = linearize(function, params, moved)[1](seeds)
        pullback = builder.finish([found[i] or ops.zeros_like(params[i]) for i in moved], "f")
    return interpret(pullback, [*args, *weights])


def _short_enough(steps, gradient, results):
    """A step that is said to change a result wholly may span many periods of a steep sine."""

    def total(arrays):
        return sum(np.abs(x[np.isfinite(x)]).sum() for x in map(np.asarray, arrays))

    with np.errstate(all="ignore"):
        smallest = min((total([y]) for y in results), default=0)
        change = total(steps[i] * gradient[i] for i in steps) / (1 + smallest)
    return {i: step / max(1, 1000 * change) for i, step in steps.items()}


def compare_slopes(function, args):
    """Moves the float64 arguments to a random point, clear of ties, and steps in one direction.

    Returns whether there was a slope to compare.
    """
    moved = [i for i, x in enumerate(args) if x.dtype == np.float64 and x.size <= 2000]
    if not moved or not _is_measurable(function):
        return False
    rng = np.random.default_rng(0)
    args = [rng.uniform(-2, 3, x.shape) if x.dtype == np.float64 else x for x in args]

    def results_at(shifts):
        results = interpret(
            function, [x + shifts[i] if i in shifts else x for i, x in enumerate(args)]
        )
        return [y for y in results if y.dtype == np.float64]

    try:
        here = results_at({})
        weights = [rng.normal(size=y.shape) * np.isfinite(y) for y in here]
        gradient = dict(zip(moved, _gradient(function, args, weights, moved), strict=True))
        steps = {i: STEP * rng.normal(size=g.shape) * np.isfinite(g) for i, g in gradient.items()}
        steps = _short_enough(steps, gradient, here)
        steps = {i: (args[i] + step) - args[i] for i, step in steps.items()}  # As it is rounded.
        ahead, behind = results_at(steps), results_at({i: -step for i, step in steps.items()})
    except (ew.BoundsError, ew.NumericsError, ew.DTypeError, ew.GradientError):
        return False

    def terms(factors, values):
        pairs = zip(factors, values, strict=True)
        return np.concatenate([[], *(a[a != 0] * np.asarray(b)[a != 0] for a, b in pairs)])

    with np.errstate(all="ignore"):
        claimed = terms(map(np.asarray, steps.values()), gradient.values())
        weights = list(map(np.asarray, weights))
        rise, fall = (terms(weights, map(np.subtract, *p)) for p in ((ahead, here), (here, behind)))
        # Where the two sides differ, a kink, a jump or a sharp bend lies within the step.
        doubt = np.abs(rise - fall).sum() + 1e-14 * (1 + np.abs(terms(weights, here)).sum())
        got, want, scale = claimed.sum(), (rise + fall).sum() / 2, np.abs(claimed).sum()
        assert not abs(got - want) > TOLERANCE * scale + doubt, (
            f"the gradient gives a slope of {got / STEP}, and finite differences {want / STEP}"
        )
        return bool(doubt < 1e-3 * scale)
