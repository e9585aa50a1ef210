"""The right answers, in plain Python on one row or one element at a time.

Nothing here uses edgewise, nor NumPy's own ordering. Python's floats and ints hold every element
of every type exactly, subnormals included.
"""

import math

import ml_dtypes
import numpy as np

bfloat16 = np.dtype(ml_dtypes.bfloat16)

SIGNED = [np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)]
UNSIGNED = [np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)]
INTEGERS = SIGNED + UNSIGNED
FLOATS = [np.dtype("float16"), bfloat16, np.dtype("float32"), np.dtype("float64")]
COMPLEX = [np.dtype("complex64"), np.dtype("complex128")]
ORDERED = [np.dtype(bool), *INTEGERS, *FLOATS]
DTYPES = ORDERED + COMPLEX


# Inputs


def edge_values(dtype, subnormals=True):
    """The elements of a type on which implementations tend to differ."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array(sorted({low, low + 1, max(low, -1), 0, 1, 2, 6, 7, high - 1, high}), dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, float(info.tiny), 0.5, 1, 1 + float(info.eps), 6, 7, float(info.max), math.inf]
    sizes += [float(info.smallest_subnormal), 3 * float(info.smallest_subnormal)] * subnormals
    bits = np.array([*sizes, math.nan], dtype).view(f"u{dtype.itemsize}")
    sign = 1 << (8 * dtype.itemsize - 1)
    bits = np.append(bits, np.array(sign - 1, bits.dtype))  # The NaN with the largest payload.
    return np.concatenate([bits, bits | bits.dtype.type(sign)]).view(dtype)


def edge_rows(rng, count, length, dtype):
    """Rows that each hold a few of the edge values, so that ties and rare winners both occur."""
    edges = edge_values(dtype)
    rows = np.empty((count, length), dtype)
    for row in rows:
        row[:] = rng.choice(rng.choice(edges, rng.integers(1, 4)), length)
        if length:
            row[rng.choice([0, length - 1, *rng.integers(length, size=2)], 2)] = rng.choice(
                edges, 2
            )
    return rows


# Comparing


def numbers(x):
    """The elements as nested lists of Python numbers."""
    x = np.asarray(x)
    with np.errstate(invalid="ignore"):
        return (x.astype(np.float64) if x.dtype in FLOATS else x).tolist()


def differences(got, want):
    """Where two arrays differ. Zeros differ by sign, and all NaNs are alike."""
    if want.dtype in COMPLEX:
        return differences(got.real, want.real) | differences(got.imag, want.imag)
    if want.dtype not in FLOATS:
        return got != want
    bits = f"u{want.dtype.itemsize}"
    with np.errstate(invalid="ignore"):
        return (got.view(bits) != want.view(bits)) & ~(np.isnan(got) & np.isnan(want))


def assert_same(got, want, label=""):
    """Equal types, shapes and elements. Tuples and lists of arrays are compared in turn."""
    if isinstance(got, tuple | list):
        for position, pair in enumerate(zip(got, want, strict=True)):
            assert_same(*pair, f"{label}[{position}]")
        return
    got, want = np.asarray(got), np.asarray(want)
    types = [(x.dtype, x.shape) for x in (got, want)]
    assert types[0] == types[1], f"{label}: got {types[0]}, want {types[1]}"
    for at in map(tuple, np.argwhere(differences(got, want))[:1]):
        raise AssertionError(f"{label} at {at}: got {got[at]!r}, want {want[at]!r}")


# Ordering


def _rows(x, axis):
    """The slices along the axes, flattened in C order, and the shape of the other axes."""
    axes = range(x.ndim) if axis is None else sorted(a % x.ndim for a in np.atleast_1d(axis))
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = [x.shape[a] for a in kept]
    length = math.prod(x.shape[a] for a in axes)
    return numbers(x.transpose([*kept, *axes]).reshape(math.prod(shape), length)), shape


def _each_row(function, x, axis, dtype=None):
    x = np.asarray(x)
    rows, shape = _rows(x, axis)
    return np.array([function(row) for row in rows], dtype or x.dtype).reshape(shape)


def _first_best(row, best):
    nans = (i for i, number in enumerate(row) if number != number)
    first_nan = next(nans, None)
    return row.index(best(row)) if first_nan is None else first_nan


def argmax(x, axis=None):
    return _each_row(lambda row: _first_best(row, max), x, axis, np.int64)


def argmin(x, axis=None):
    return _each_row(lambda row: _first_best(row, min), x, axis, np.int64)


def max_with_index(x, axis=None):
    return _each_row(lambda row: row[_first_best(row, max)], x, axis), argmax(x, axis)


def min_with_index(x, axis=None):
    return _each_row(lambda row: row[_first_best(row, min)], x, axis), argmin(x, axis)


def nanargmax(x, axis=None):
    return _each_row(lambda row: row.index(max(n for n in row if n == n)), x, axis, np.int64)


def nanargmin(x, axis=None):
    return _each_row(lambda row: row.index(min(n for n in row if n == n)), x, axis, np.int64)


def _extreme(row, best):
    if any(number != number for number in row):
        return math.nan
    found = best(row)
    if found != 0:
        return found
    return best((number for number in row if number == 0), key=lambda n: math.copysign(1, n))


def amax(x, axis=None):
    return _each_row(lambda row: _extreme(row, max), x, axis)


def amin(x, axis=None):
    return _each_row(lambda row: _extreme(row, min), x, axis)


def argsort(x, axis=-1, descending=False):
    def order(row):  # Python's sort is stable, in reverse too.
        keys = [(1, 0) if number != number else (0, number) for number in row]
        return sorted(range(len(row)), key=keys.__getitem__, reverse=descending)

    x = np.asarray(x)
    rows, shape = _rows(x, axis)
    orders = np.array([order(row) for row in rows], np.int64).reshape(*shape, x.shape[axis])
    return np.moveaxis(orders, -1, axis)


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(np.asarray(x), argsort(x, axis, descending), axis)


def top_k(x, k, axis=-1, largest=True):
    indices = argsort(x, axis, descending=largest).take(np.arange(k), axis)
    return np.take_along_axis(np.asarray(x), indices, axis), indices


# Clipping and casts


def _each_element(function, dtype, *arrays):
    arrays = np.broadcast_arrays(*arrays)
    results = list(map(function, *(numbers(x.ravel()) for x in arrays)))
    return np.array(results, dtype).reshape(arrays[0].shape)


def maximum(a, b):
    """The result has a's type, which must hold b."""
    return _each_element(lambda *pair: _extreme(pair, max), a.dtype, a, b)


def minimum(a, b):
    return _each_element(lambda *pair: _extreme(pair, min), a.dtype, a, b)


def clip(x, low, high):
    return minimum(maximum(x, low), high)


def relu(x):
    return maximum(x, 0)


def relu6(x):
    return clip(x, 0, 6)


def float_to_integer(x, dtype):
    """Truncates and saturates. NaN gives 0."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return _each_element(lambda n: 0 if n != n else int(min(max(n, low), high)), dtype, x)


# Adamax


def adamax(var, m, u, grad, step, learning_rate, beta_1, beta_2, epsilon, variant="keras"):
    """One step in float64."""
    var, m, u, grad = (np.asarray(x).astype(np.float64) for x in (var, m, u, grad))
    inside, outside = (epsilon, 0) if variant == "torch" else (0, epsilon)
    m = beta_1 * m + (1 - beta_1) * grad
    u = maximum(np.asarray(beta_2 * u), abs(grad) + inside)
    ratio = _each_element(lambda a, b: a / b if b else 0, np.float64, m, u + outside)
    return var - learning_rate / (1 - beta_1**step) * ratio, m, u
