"""Holds a program's gradient against finite differences, and forward mode against reverse."""

import numpy as np
from oracles import assert_same

import edgewise as ew
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.interpreter import interpret
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.transforms.autodiff import linearize, push_forward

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


def _in_both_modes(function, args, moved, floats, directions, weights):
    """The tangents of the `floats` results, and the cotangents of the `moved` arguments."""
    with Builder() as builder:
        params = [builder.param(x.type) for x in function.params]
        ahead = [builder.param(x.type) if i in moved else None for i, x in enumerate(params)]
        back = [
            builder.param(y.type) if r in floats else None for r, y in enumerate(function.results)
        ]
        results, tangents = push_forward(function, params, ahead, floats)
        cotangents = linearize(function, params, moved)[1](back)
        found = [tangents[r] or ops.zeros_like(results[r]) for r in floats]
        found += [cotangents[i] or ops.zeros_like(params[i]) for i in moved]
        both = check_shapes(builder.finish([*results, *found], "f"))
    return ops.split(interpret(both, [*args, *directions, *weights]), len(results), len(floats))


def compare_modes(function, args):
    """Forward mode is the transpose of reverse: `w . (J t)` is `(w J) . t`, at ties and kinks too.

    Returns whether there was a finite slope to compare.
    """
    rng = np.random.default_rng(0)

    def like(x):
        parts = rng.uniform(0.5, 1, (2, *x.shape)) * rng.choice([-1, 1], (2, *x.shape))
        return np.asarray(parts[0] + 1j * parts[1] if x.dtype.kind == "c" else parts[0], x.dtype)

    def terms(factors, values):
        products = (
            np.ravel(np.complex128(a) * b).real for a, b in zip(factors, values, strict=True)
        )
        return np.concatenate([[], *products])

    try:
        want = interpret(function, args)
        moved = [i for i, x in enumerate(args) if x.dtype in dtypes.INEXACT]
        floats = [r for r, y in enumerate(want) if y.dtype in dtypes.INEXACT]
        directions, weights = [like(args[i]) for i in moved], [like(want[r]) for r in floats]
        got, tangents, cotangents = _in_both_modes(
            function, args, moved, floats, directions, weights
        )
    except (ew.BoundsError, ew.NumericsError, ew.DTypeError, ew.GradientError):
        return False
    assert_same(got, want, "the results beside the tangents")
    values = [*function.params, *(x for op in function.walk() for x in op.results)]
    met = {x.dtype for x in values} & dtypes.INEXACT
    coarsest = max((float(dtypes.finfo(dtype).eps) for dtype in met), default=0)
    with np.errstate(all="ignore"):
        ahead, back = terms(weights, tangents), terms(directions, cotangents)
        scale = np.abs(ahead).sum() + np.abs(back).sum()
        # Terms that cancel inside the program leave an error of the size of its values.
        inside = sum(np.abs(np.complex128(x))[np.isfinite(x)].sum() for x in (*args, *want))
        assert not abs(ahead.sum() - back.sum()) > 8 * coarsest * (scale + inside + 1), (
            f"forward mode gives a slope of {ahead.sum()}, and reverse mode {back.sum()}"
        )
    return bool(0 < scale < np.inf and 100 * coarsest * inside < scale)
