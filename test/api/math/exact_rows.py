"""The functions of ew.math that combine elements, each with its definition in mpmath."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
from api.math.exact_elements import digamma

import edgewise as ew

tf = ew.math


class OfRow(NamedTuple):
    call: Callable
    """Takes the function and a matrix, and gives a number or a vector for each row."""
    values: Callable
    """From a row to the list of its results, or None outside the domain."""
    slopes: Callable
    """From a row and the place of a result to its gradient."""
    floor: Callable = lambda x: 0
    """Where the terms of a result may cancel, their size. The error is measured against it."""
    slope_floor: Callable = lambda x: 0
    is_exponential: bool = False
    """It takes -inf as a mask, and `exp` magnifies the rounding of a difference of elements."""


def along_rows(f, x):
    return f(x, 1)


def as_list(f, x):
    return f(list(x.T))


def sorted_segments(f, x):
    return f(x.ravel(), np.repeat(np.arange(x.shape[0]), x.shape[1]))


def owners(x):
    return np.tile(np.arange(x.shape[0]), x.shape[1])


def unsorted_segments(f, x):
    return f(x.T.ravel(), owners(x), x.shape[0])


def total(fn, slopes, **fields):
    return OfRow(along_rows, lambda x: [fn(x)], lambda x, _: slopes(x), **fields)


def running(case):
    def slopes(x, i):
        return [*case.slopes(x[: i + 1], 0), *[0] * (len(x) - i - 1)]

    def values(x):
        return [case.values(x[: i + 1])[0] for i in range(len(x))]

    return case._replace(values=values, slopes=slopes)


def others(x):
    return [x[:i] + x[i + 1 :] for i in range(len(x))]


def size(x):
    return mp.fsum(x, absolute=True)


def scaled_sum(divisor):
    return total(
        lambda x: mp.fsum(x) / divisor(len(x)),
        lambda x: [1 / mp.mpf(divisor(len(x)))] * len(x),
        floor=size,
    )


def extreme(pick):
    return total(pick, lambda x: [mp.mpf(v == pick(x)) / x.count(pick(x)) for v in x])


def ranked(sign):
    def order(x):
        return sorted(range(len(x)), key=lambda i: sign * x[i])[:2]

    return OfRow(
        lambda f, x: f(x, 2).values,
        lambda x: [x[i] for i in order(x)],
        lambda x, i: [int(j == order(x)[i]) for j in range(len(x))],
    )


def mean(x):
    return mp.fsum(x) / len(x)


def deviations(x):
    return [mp.fsum(v - w for w in x) / len(x) for v in x]


def length(x):
    return mp.sqrt(mp.fsum(x, squared=True))


def direction(x):
    return [v and v / length(x) for v in x]


def unit_slopes(x, i):
    if length(x) < 1e-6:
        return [1e6 * (i == j) for j in range(len(x))]
    tops = [length(others(x)[i]) ** 2 if i == j else -x[i] * v for j, v in enumerate(x)]
    return [top / length(x) ** 3 for top in tops]


def exp(x):
    return mp.exp(x) if x > -2000 else mp.mpf(0)


def excess(x):
    return mp.log1p(mp.fsum(exp(v - max(x)) for v in sorted(x)[:-1] if v > -mp.inf))


def shares(x):
    return [exp(v - max(x) - excess(x)) if v > -mp.inf else 0 for v in x]


def log_share_slopes(x, i):
    return [mp.fsum(others(shares(x))[i]) if i == j else -p for j, p in enumerate(shares(x))]


def with_every_digit(fn):
    """For a formula that cancels as far as the elements differ in size."""

    def precise(x):
        exponents = [0, *(mp.mag(v) for v in x if v)]
        with mp.workprec(mp.mp.prec + max(exponents) - min(exponents)):
            return fn(x)

    return precise


@with_every_digit
def lbeta(x):
    if any(v <= 0 and mp.isint(v) for v in [*x, mp.fsum(x)]):
        return None
    return mp.re(mp.fsum(map(mp.loggamma, x)) - mp.loggamma(mp.fsum(x)))


@with_every_digit
def lbeta_slopes(x):
    whole = digamma(mp.fsum(x))
    return [digamma(v) - whole for v in x]


def cancelled(x):
    """What elements of both signs take from each other in their total."""
    return size(x) - abs(mp.fsum(x))


LBETA = total(
    lbeta,
    lbeta_slopes,
    floor=lambda x: (
        size([mp.log(abs(v)) for v in x]) + (min(x) < 0) * size(sorted(x, key=abs)[:-1])
    ),
    slope_floor=lambda x: min(x) < 0 and 1 + cancelled(x) / mp.fsum(x) ** 2,
)


def horner(x):
    """Of the other elements, at the last."""
    return mp.polyval(x[:-1], x[-1])


def horner_slopes(x):
    powers = [x[-1] ** k for k in reversed(range(len(x) - 1))]
    return [*powers, mp.polyval(x[:-1], x[-1], derivative=True)[1]]


SUM, MEAN = scaled_sum(lambda n: 1), scaled_sum(lambda n: n)
PRODUCT = total(mp.fprod, lambda x: list(map(mp.fprod, others(x))))
LOG_SUM = total(
    lambda x: max(x) + excess(x),
    shares,
    floor=lambda x: (-2 < max(x) < 0) * -max(max(x), -2),
    is_exponential=True,
)
OF_ROWS = {
    "reduce_sum": SUM,
    "reduce_mean": MEAN,
    "reduce_prod": PRODUCT,
    "reduce_max": extreme(max),
    "reduce_min": extreme(min),
    "reduce_variance": total(
        lambda x: length(deviations(x)) ** 2 / len(x),
        lambda x: [2 * v / len(x) for v in deviations(x)],
        floor=lambda x: abs(mean(x)) * size(deviations(x)) / len(x),
        slope_floor=lambda x: size(deviations(x)) / len(x),
    ),
    "reduce_std": total(
        lambda x: length(deviations(x)) / mp.sqrt(len(x)),
        lambda x: [v / mp.sqrt(len(x)) for v in direction(deviations(x))],
        floor=lambda x: len(set(x)) > 1 and abs(mean(x)),
        slope_floor=lambda x: len(set(x)) > 1 and size(x) / size(deviations(x)) / len(x),
    ),
    "reduce_logsumexp": LOG_SUM,
    "reduce_euclidean_norm": total(length, direction),
    "cumsum": running(SUM),
    "cumprod": running(PRODUCT),
    "cumulative_logsumexp": running(LOG_SUM)._replace(
        floor=lambda x: max(map(LOG_SUM.floor, itertools.accumulate([v] for v in x)))
    ),
    "softmax": OfRow(
        along_rows,
        lambda x: shares(x) if max(x) > -mp.inf else [None] * len(x),
        lambda x, i: [shares(x)[i] * slope for slope in log_share_slopes(x, i)],
        is_exponential=True,
    ),
    "log_softmax": OfRow(
        along_rows,
        lambda x: [v - max(x) - excess(x) for v in x],
        log_share_slopes,
        is_exponential=True,
    ),
    "l2_normalize": OfRow(along_rows, lambda x: [v / max(length(x), 1e-6) for v in x], unit_slopes),
    "lbeta": LBETA._replace(call=lambda f, x: f(x)),
    "add_n": SUM._replace(call=as_list),
    "accumulate_n": SUM._replace(call=as_list),
    "polyval": total(horner, horner_slopes, floor=lambda x: horner(list(map(abs, x))))._replace(
        call=lambda f, x: f(list(x.T[:-1]), x[:, -1])
    ),
    "top_k": ranked(-1),
    "approx_max_k": ranked(-1),
    "approx_min_k": ranked(1),
    "bincount": SUM._replace(call=lambda f, x: f(owners(x), x.T.ravel())),
    "confusion_matrix": SUM._replace(
        call=lambda f, x: f(owners(x), owners(x) * 0, None, x.T.ravel(), x.dtype)[:, 0]
    ),
    "unsorted_segment_sqrt_n": scaled_sum(mp.sqrt)._replace(call=unsorted_segments),
}
for kind in ["sum", "mean", "prod", "max", "min"]:
    OF_ROWS[f"segment_{kind}"] = OF_ROWS[f"reduce_{kind}"]._replace(call=sorted_segments)
    OF_ROWS[f"unsorted_segment_{kind}"] = OF_ROWS[f"reduce_{kind}"]._replace(call=unsorted_segments)
