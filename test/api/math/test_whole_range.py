"""The functions of ew.math and their derivatives against mpmath, over each float type's range."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
from api.math.exact_elements import EXACT, OF_TWO
from api.math.exact_rows import OF_ROWS
from ml_dtypes import bfloat16, finfo
from sweeps import assert_accurate, whole_range
from table.records_math import RECORDS

import edgewise as ew

DTYPES = [np.float16, bfloat16, np.float32, np.float64]
COUNT = 40
WITH_PARAMETERS = ["igamma", "igammac", "betainc", "zeta", "polygamma"]
"""test_tails_and_zeta.py sweeps these."""


def function(name):
    return getattr(ew.math.special if name in ew.math.special.__all__ else ew.math, name)


def slope_of(fn, argnums=0):
    return ew.grad(lambda *xs: fn(*xs).sum(), argnums)


def inside(name, x):
    return x[(x.astype(float) > EXACT[name].low) & (x.astype(float) < EXACT[name].high)]


def worst_error(got, wants, floors, x):
    """In epsilons, with its place, of the results that are representable."""
    info, worst = finfo(got.dtype), (0.0, None)
    for mine, want, floor, at in zip(got.astype(float).tolist(), wants, floors, x, strict=True):
        if want is not None and abs(want) < float(info.max) * (1 - 8 * float(info.eps)):
            error = abs(mine - want) - float(info.tiny)  # A subnormal may be flushed.
            error = float(error / (abs(want) + floor + float(info.tiny)) / float(info.eps))
            worst = max(worst, (np.nan_to_num(error, nan=np.inf), at), key=lambda pair: pair[0])
    return worst


def worst_errors(name, dtype, jits):
    exact, fn = EXACT[name], function(name)
    x = inside(name, whole_range(dtype, COUNT, exact.around))
    points = list(map(mp.mpf, x.astype(float).tolist()))
    with mp.workdps(40):
        wants = [list(map(formula, points)) for formula in (exact.value, exact.slope)]
        floors = list(zip(*map(exact.floors, points), strict=True))
        return [
            worst_error(got, *rest, x)
            for jit in jits
            for got, *rest in zip(
                jit(lambda x: (fn(x), slope_of(fn)(x)))(x), wants, floors, strict=True
            )
        ]


BACKENDS = [functools.partial(ew.jit, backend=name) for name in ("xla", "reference")]


@pytest.mark.share(1)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_value_and_slope(name, dtype):
    limit = 1 if finfo(dtype).bits == 16 else 16
    errors = worst_errors(name, dtype, BACKENDS)
    assert all(error <= limit for error, _ in errors), errors


# They include the points where a function changes from one formula to the next.
ORDINARY = np.array([0.125, 0.5, 0.9, 1, 1.5, 1.6, 2, 2.5, 4, 6, 7, 8, 10, 11])
SMOOTH_AT_ZERO = set(EXACT) - {
    *("lgamma", "digamma", "reciprocal", "reciprocal_no_nan"),
    *("softsign", "abs", "bessel_i0e", "bessel_i1e"),
}


@pytest.mark.share(3)
@pytest.mark.parametrize("name", EXACT)
def test_second_derivative(name, on_reference):
    x = np.concatenate([ORDINARY, -ORDINARY - 0.25])
    x = inside(name, np.append(x, [0] * (name in SMOOTH_AT_ZERO)))
    with mp.workdps(40):
        h, slope = mp.mpf(2) ** -40, EXACT[name].slope
        want = [float((slope(v + h) - slope(v - h)) / (2 * h)) for v in map(mp.mpf, x.tolist())]
    got = slope_of(slope_of(function(name)))(x)
    np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-12)


@pytest.mark.share(4)
@pytest.mark.parametrize("name", EXACT)
def test_slope_is_a_number_at_an_infinity_that_has_a_finite_value(name, on_reference):
    x = np.array([-np.inf, np.inf], np.float32)
    is_finite = np.isfinite(function(name)(x))
    assert np.isfinite(slope_of(function(name))(x)[is_finite]).all()


@pytest.mark.share(1)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OF_TWO)
def test_functions_of_two(name, dtype, jit):
    fn = ew.vmap(ew.vmap(function(name))) if name == "scalar_mul" else function(name)
    value, *slopes = OF_TWO[name]
    x = np.append(whole_range(dtype, 8), dtype(0))
    y, info = whole_range(dtype, 12, around=(-1, 1)), finfo(dtype)
    if name.endswith("mod"):  # Remainders by the smallest numbers are subnormal.
        y = y[abs(y) > float(info.tiny) / float(info.eps)]
    x, y = np.meshgrid(x, y)
    result, gradients = jit(lambda x, y: (fn(x, y), slope_of(fn, (0, 1))(x, y)))(x, y)
    assert_accurate(result, value, x, y, ulps=4)
    kept = np.isfinite(result) & ((abs(result) >= info.tiny) | (x == 0) | (x == y))
    for got, slope in zip(gradients, slopes, strict=True):
        assert_accurate(got[kept], slope, x[kept], y[kept], ulps=4)


def test_a_zero_factor_keeps_the_mixed_second_derivative(on_reference):
    for name, want in {"xlogy": 1 / 2, "xlog1py": 1 / 3, "xdivy": -1 / 4}.items():
        for first, second in [(0, 1), (1, 0)]:
            mixed = ew.grad(ew.grad(function(name), first), second)
            assert mixed(np.float64(0), np.float64(2)) == pytest.approx(want)


def rows_of(dtype, masked):
    """Of like and of unlike sizes, with one sign and with both, with ties and near ties."""
    rng, info = np.random.default_rng(0), finfo(dtype)
    sizes = whole_range(dtype, 16).astype(float)
    sizes = sizes[sizes > 0]
    unlike = rng.choice(sizes, (60, 3))
    like = np.maximum(sizes[:, None] * rng.uniform(0.3, 1, (len(sizes), 3)), float(info.tiny))
    ties = sizes[1::2, None] * [1, 1, 1 - 4 * float(info.eps)]
    ends = list(itertools.product([2 * float(info.tiny), 1, float(info.max) / 2], repeat=3))
    rows = np.concatenate([unlike, like, ties, ends, np.geomspace(0.1, 30, 90).reshape(3, -1).T])
    some = rng.permutation(rows)[:30]
    holes = np.where(rng.random(some.shape) < 0.4, -np.inf if masked else 0, some)
    signed = rows * rng.choice([-1, 1], rows.shape)
    return np.concatenate([rows, signed, holes, [[-np.inf if masked else 0] * 3]]).astype(dtype)


def results_and_slopes(name, x):
    """For each row, its results and the gradient of each."""

    def fn(x):
        return OF_ROWS[name].call(function(name), x).reshape(len(x), -1)

    y, pull_back = ew.vjp(fn, x)
    picks = np.eye(y.shape[1], dtype=x.dtype)
    return y, np.stack([pull_back(np.broadcast_to(pick, y.shape))[0] for pick in picks], 1)


def faults_in_row(case, row, results, gradients):
    info, x = finfo(row.dtype), list(map(mp.mpf, row.astype(float).tolist()))
    limit = (1 if info.bits == 16 else 16) * float(info.eps)
    largest = float(info.max) * (1 - limit)

    def is_off(mine, want, floor):
        error = limit * (abs(want) + floor) + float(info.tiny)
        if case.is_exponential and 0 < abs(want) < 1:
            error += float(info.eps) * abs(want * mp.log(abs(want))) * (info.bits > 16)
        return abs(want) < largest and not abs(float(mine) - want) <= error

    for i, want in enumerate(case.values(x)):
        if want is None or not abs(want) < largest or case.floor(x) > largest:
            continue
        if is_off(results[i], want, case.floor(x)):
            yield f"result {i} of {row} is {results[i]}, not {mp.nstr(want, 9)}"
        if 0 < abs(want) < float(info.tiny):
            continue
        for j, slope in enumerate(case.slopes(x, i)):
            if is_off(gradients[i, j], slope, case.slope_floor(x)):
                yield f"slope {i, j} of {row} is {gradients[i, j]}, not {mp.nstr(slope, 9)}"


@pytest.mark.share(1)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OF_ROWS)
def test_functions_of_rows(name, dtype, jit):
    case = OF_ROWS[name]
    x = rows_of(dtype, case.is_exponential)
    results, gradients = jit(functools.partial(results_and_slopes, name))(x)
    with mp.workdps(40):
        rows = zip(x, results, gradients, strict=True)
        faults = [fault for row in rows for fault in faults_in_row(case, *row)]
    assert not faults, "\n".join([f"{len(faults)} faults:", *faults[:: len(faults) // 8 + 1]])


@pytest.mark.share(1)
@pytest.mark.parametrize("row", [[0.5, 3, 40], [2, 2, 1], [0.25, 0, 7], [-0.3, 1.5, -4.6]], ids=str)
@pytest.mark.parametrize(
    "name", ["lbeta", "reduce_logsumexp", "cumulative_logsumexp", "l2_normalize", "segment_prod"]
)
def test_second_derivatives_of_rows(name, row, on_reference):
    case, row = OF_ROWS[name], [v or 0.125 * (name == "lbeta") for v in row]
    with mp.workdps(40):
        x, steps = np.array(list(map(mp.mpf, row))), np.array([1, -2, 3]) * mp.mpf(2) ** -40
        last = len(case.values(list(x))) - 1
        ahead, behind = (np.array(case.slopes(list(x + s), last)) for s in (steps, -steps))
        want = ((ahead - behind) * 2**39).astype(float)
    gradient = ew.grad(lambda x: case.call(function(name), x[None]).ravel()[-1])
    got = ew.grad(lambda x: gradient(x) @ np.array([1.0, -2, 3]))(np.array(row, float))
    np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-14)


def test_a_function_that_is_not_swept_has_no_slope(on_reference):
    """Each function of ew.math has a record in the table, which tells how to call it."""
    swept, rng = {*EXACT, *OF_TWO, *OF_ROWS, *WITH_PARAMETERS}, np.random.default_rng(0)

    def has_slope(record):
        inputs = record.inputs(rng, np.dtype(record.dtypes[0]))
        floats = tuple(i for i, x in enumerate(inputs) if x.dtype.kind in "fc")

        def total(*xs):
            results = record.call(*xs)
            results = results if isinstance(results, tuple) else [results]
            return sum(y.real.astype(float).sum() for y in results)

        return floats and any(g.any() for g in ew.grad(total, floats)(*inputs))

    others = [record for record in RECORDS if record.name.rpartition(".")[2] not in swept]
    assert others and not [record.name for record in others if has_slope(record)]
