"""Arrays on which a kernel is likely to go wrong."""

import numpy as np
import oracles

from edgewise.ir import dtypes

TYPES = sorted(dtype.name for dtype in dtypes.ORDERED)


def contests(dtype):
    """Pairs of a background and what stands out in it."""
    if dtype not in dtypes.FLOAT:
        low, high = dtypes.limits(dtype)
        return [(low, high), (high, low)]
    tiny = dtypes.finfo(dtype).smallest_subnormal
    return [(np.inf, np.nan), (-np.inf, -np.nan), (-0.0, 0.0), (0.0, -0.0), (0, tiny), (0, -tiny)]


def mixed(shape, dtype):
    """Many ties, and every edge of the type."""
    rng, dtype = np.random.default_rng(shape), dtypes.as_dtype(dtype)
    plain = rng.integers(0, 2 if dtype == np.bool_ else 40, shape).astype(dtype)
    edges = rng.choice(oracles.edge_values(dtype, True), shape)
    return np.where(rng.random(shape) < rng.random((*shape[:-1], 1)) ** 4, edges, plain)


def planted(length, dtype):
    """A row for each position of each winner, which is repeated last; and some mixed rows."""
    dtype, rows = dtypes.as_dtype(dtype), [mixed((17, length), dtype)]
    places = np.arange(length) if length < 300 else np.r_[:length:61, 63:length:64, 0:length:64]
    for background, winner in contests(dtype):
        rows.append(np.full((len(places), length), background, dtype))
        rows[-1][np.arange(len(places)), places] = rows[-1][::2, -1] = winner
    return np.concatenate(rows)


def hostile(length):
    """Orders that are bad for a pivot, for a bound from the ends, or for the sample."""
    ramp = np.arange(length)
    sampled = np.zeros(length, int)
    sampled[(np.arange(1024) * 2654435761 % 2**32) * length >> 32] = 1
    organ_pipe, median_of_three = (
        np.minimum(ramp, length - ramp),
        np.where(ramp % 2, ramp // 2, ramp),
    )
    ends_swapped = np.roll(ramp, length // 2)
    return [
        ramp,
        -ramp,
        0 * ramp,
        ramp % 7,
        organ_pipe,
        median_of_three,
        ends_swapped,
        ramp * (1 - sampled),
    ]
