"""The special functions against SciPy, over their whole range and at their edges."""

import numpy as np
import pytest
from scipy import special

import edgewise as ew

own, more = ew.math, ew.math.special
INF, NAN = np.inf, np.nan


def line(low, high):
    return np.linspace(low, high, 1201)


def decades(low, high):
    return np.geomspace(low, high, 400)


def both(x):
    return np.concatenate([x, -x])


def modulus(x):
    """What the error of a wave is measured against, as it has zeros."""
    return np.hypot(special.j0(abs(x)), special.j1(abs(x)))


def digamma(x):
    """SciPy's is 75 epsilons off near -4, so this reflects with an exact angle."""
    with np.errstate(all="ignore"):
        reflected = special.psi(1 - x) - np.pi / np.tan(np.pi * (x - np.round(x)))
    return np.where((x < 0) & (x != np.round(x)), reflected, special.psi(x))


def expint(x):
    """SciPy's is 120 epsilons off just over 40, so its power series is summed in integers there."""

    def exact(v):
        top, bottom = v.as_integer_ratio()
        term, total = 10**30, 0
        for k in range(1, 200):
            term = term * top // (bottom * k)
            total += term // k
        return total / 10**30 + np.euler_gamma + np.log(v)

    return np.array([exact(v) if 40 < v < 50 else special.expi(v) for v in x.tolist()])


SMALL = decades(1e-30, 1)
# Each row: our function, SciPy's, the arguments, and what is added to |result| to scale the error.
ROWS = {
    "erf": (own.erf, special.erf, [line(-7, 7), both(SMALL)], None),
    "erfc": (own.erfc, lambda x: special.erfc(x), [np.arange(-96, 416) / 16, SMALL], None),
    "erfinv": (own.erfinv, special.erfinv, [line(-1, 1), SMALL, 1 - decades(1e-16, 1)], None),
    "erfcinv": (own.erfcinv, special.erfcinv, [line(0, 2), decades(1e-300, 1)], None),
    "ndtri": (own.ndtri, special.ndtri, [line(0, 1), decades(1e-300, 1)], None),
    "lgamma": (
        own.lgamma,
        special.gammaln,
        [line(-20.3, 30), both(SMALL), decades(1, 1e30)],
        lambda x: np.where(x < 0, 5, 0.1),
    ),
    "digamma": (own.digamma, digamma, [line(-20.3, 30), SMALL, decades(1, 1e30)], lambda x: 2),
    "i0": (own.bessel_i0, special.i0, [line(-91, 91), decades(1e-9, 700)], None),
    "i1": (own.bessel_i1, special.i1, [line(-91, 91), decades(1e-30, 700)], None),
    "i0e": (own.bessel_i0e, special.i0e, [line(-20, 20), decades(1e-30, 1e30)], None),
    "i1e": (own.bessel_i1e, special.i1e, [line(-20, 20), decades(1e-30, 1e30)], None),
    "k0": (more.bessel_k0, special.k0, [line(0, 20), decades(1e-30, 600)], None),
    "k1": (more.bessel_k1, special.k1, [line(0, 20), decades(1e-30, 600)], None),
    "k0e": (more.bessel_k0e, special.k0e, [line(0, 20), decades(1e-30, 1e30)], None),
    "k1e": (more.bessel_k1e, special.k1e, [line(0, 20), decades(1e-30, 1e30)], None),
    "j0": (more.bessel_j0, special.j0, [line(-20, 20), SMALL], modulus),
    "j1": (more.bessel_j1, special.j1, [line(-20, 20), SMALL], lambda x: modulus(x) * (abs(x) > 1)),
    "y0": (more.bessel_y0, special.y0, [line(0, 20), SMALL], modulus),
    "y1": (more.bessel_y1, special.y1, [line(0, 20), SMALL], modulus),
    "far j0": (more.bessel_j0, lambda x: special.jv(0, x), [decades(30, 1e7)], modulus),
    "far y1": (more.bessel_y1, lambda x: special.yv(1, x), [decades(30, 1e7)], modulus),
    "dawsn": (more.dawsn, special.dawsn, [line(-10, 10), decades(1e-30, 1e30)], None),
    "expint": (more.expint, expint, [line(0, 60), decades(1e-30, 700)], lambda x: 1),
    "fresnel_sin": (more.fresnel_sin, lambda x: special.fresnel(x)[0], [line(-9, 9)], None),
    "fresnel_cos": (more.fresnel_cos, lambda x: special.fresnel(x)[1], [line(-9, 9)], None),
    "spence": (more.spence, special.spence, [line(0, 5), decades(1e-30, 1e30)], None),
}
EDGES = {
    "erf": {INF: 1, -INF: -1},
    "erfc": {INF: 0, -INF: 2},
    "erfinv": {1: INF, -1: -INF, 1.5: NAN},
    "erfcinv": {0: INF, 2: -INF, -1: NAN, 3: NAN},
    "ndtri": {0: -INF, 1: INF, 0.5: 0, 2: NAN},
    "lgamma": {0: INF, -3: INF, 1: 0, 2: 0, INF: INF, -INF: INF},
    "digamma": {0: -INF, -3: NAN, INF: INF, -INF: NAN},
    "i0": {INF: INF, -INF: INF},
    "i1": {0: 0, INF: INF, -INF: -INF},
    "i0e": {INF: 0},
    "k0": {0: INF, INF: 0, -1: NAN},
    "k1": {0: INF, INF: 0, -1: NAN},
    "j0": {0: 1, INF: 0},
    "y0": {0: -INF, INF: 0, -1: NAN},
    "y1": {0: -INF, -1: NAN},
    "dawsn": {0: 0, INF: 0},
    "expint": {0: -INF, INF: INF, -1: NAN},
    "fresnel_sin": {0: 0, INF: 0.5, -INF: -0.5},
    "spence": {1: 0, INF: -INF, -1: NAN},
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.share(1)
def test_error_is_within_32_epsilons(jit, dtype):
    info, inputs, edges = np.finfo(dtype), {}, {}
    for name, (_, _, parts, _) in ROWS.items():
        x, edges[name] = np.concatenate(parts).astype(dtype), {NAN: NAN, **EDGES.get(name, {})}
        normal = x[(x == 0) | (abs(x) >= info.smallest_normal)]
        inputs[name] = np.concatenate([np.array(list(edges[name]), dtype), normal])
    results = jit(lambda xs: {name: ROWS[name][0](x) for name, x in xs.items()})(inputs)
    worst = {}
    for name, (_, oracle, _, scale) in ROWS.items():
        at_edges, got = np.split(np.asarray(results[name]), [len(edges[name])])
        np.testing.assert_array_equal(at_edges, list(edges[name].values()), name)
        x = inputs[name][len(edges[name]) :].astype(float)
        want = oracle(x)
        with np.errstate(all="ignore"):
            size = abs(want) + (scale(x) if scale else 0)
            agrees = (got == want.astype(dtype)) | (np.isnan(got) & np.isnan(want))
            error = np.where(agrees | (size < info.smallest_normal), 0, abs(got - want) / size)
        worst[name] = round(float(error.max() / info.eps), 1)
    assert {name: error for name, error in worst.items() if not error <= 32} == {}, worst


def test_lgamma_keeps_its_digits_near_its_zeros(on_reference):
    h = 2.0**-40
    expected = [-np.euler_gamma * h, (1 - np.euler_gamma) * h]
    np.testing.assert_allclose(own.lgamma(np.array([1 + h, 2 + h])), expected, rtol=1e-11)
