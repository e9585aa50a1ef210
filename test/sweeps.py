"""Holds a function against mpmath, over the whole range of a float type."""

import mpmath
import numpy as np
from ml_dtypes import finfo


def whole_range(dtype, count=120, around=()):
    """Normal numbers of both signs: of every magnitude, of everyday size, and near `around`."""
    info, rng = finfo(dtype), np.random.default_rng(0)
    exponents = np.linspace(info.minexp, info.maxexp - 1, count)
    sizes = np.ldexp(rng.uniform(1, 1.9, count), exponents.astype(int))
    everyday = np.geomspace(0.01, 800, count // 2) * rng.uniform(0.9, 1.1, count // 2)
    sizes = np.concatenate([sizes, everyday, [float(info.max)]])
    gaps = np.geomspace(float(info.eps), 0.5, 8)
    near = [point * (1 + side * gaps) for point in around for side in (-1, 1)]
    return np.unique(np.concatenate([sizes, -sizes, *near]).astype(dtype))


def _allowance(exact, point, want, info, ulps, wobble):
    error = ulps * float(info.eps) * abs(want) + float(info.tiny)  # A subnormal may be flushed.
    for i, x in enumerate(point if wobble else ()):
        moved = exact(*point[:i], x * (1 + mpmath.mpf(2) ** -80), *point[i + 1 :])
        if moved is not None:
            error += wobble * float(info.eps) * abs(moved - want) * 2**80
    return error


def assert_accurate(got, exact, *args, ulps=8, wobble=0, digits=60):
    """`got` is within `ulps` epsilons of `exact(*point)`, wherever that is representable.

    `exact` takes and gives mpmath's numbers, or gives None outside its domain. `wobble` also
    allows the change that this many epsilons in an argument make, as near a zero of a sine.
    """
    got = np.asarray(got)
    info, faults, compared = finfo(got.dtype), [], 0
    columns = [x.astype(np.float64).ravel().tolist() for x in np.broadcast_arrays(got, *args)]
    with mpmath.workdps(digits):
        for mine, *numbers in zip(*columns, strict=True):
            point = list(map(mpmath.mpf, numbers))
            want = exact(*point)
            if want is None or not abs(want) < float(info.max) * (1 - ulps * float(info.eps)):
                continue
            compared += 1
            if not abs(mine - want) <= _allowance(exact, point, want, info, ulps, 0) and not (
                abs(mine - want) <= _allowance(exact, point, want, info, ulps, wobble)
            ):
                faults.append(f"at {numbers}: got {mine}, want {mpmath.nstr(want, 17)}")
    assert compared, "no point is in the domain"
    shown = "\n".join(faults[:: len(faults) // 8 + 1])
    assert not faults, f"{len(faults)} of {compared} points in {got.dtype} are off:\n{shown}"
