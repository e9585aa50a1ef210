"""Functions of a vector `x` and a mask `m`, with arrays whose sizes depend on them."""

import numpy as np
import pytest

import edgewise as ew

CASES = {}


def case(fn):
    CASES[fn.__name__] = fn
    return fn


def table(x):
    return x[:, None] * np.array([1.0, -2.0, 0.5])


def labels(x):
    return (np.abs(np.nan_to_num(x, posinf=0, neginf=0)) * 3).astype(np.int64) % 4 * 10


def scan(like, step, carry, xs):
    """Python's own loop for NumPy's arrays, so that the expected values owe nothing to edgewise."""
    if isinstance(like, ew.Array):
        return ew.scan(step, carry, xs)
    ys = []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, np.array(ys)


@case
def returned(x, m):
    return x[m], table(x)[m], table(x).T[:, m], len(x[m])


@case
def totals(x, m):
    v = x[m]
    return v.sum(), (v * x[m]).sum(), v @ v, v.prod(), (v > 0).any(), (v > 0).all(), v.size


@case
def spreads(x, m):
    v = x[m]
    return v.mean(), v.std(), np.median(v), table(x)[m].mean(0), np.median(table(x)[m])


@case
def extremes(x, m):
    v = x[m]
    return v.max(), max(v), min(x[m | np.roll(m, 1)]), v.argmin(), np.quantile(v, [0.2, 0.9])


@case
def largest_three(x, m):
    return np.sort(x[m])[-3:].sum(), np.argsort(x[m])[::-1]


@case
def last_position(x, m):
    return np.flatnonzero(m)[-1], x[m][0]


@case
def filtered_again(x, m):
    v = x[m]
    for _ in range(3):
        v = v[np.abs(v - v.mean()) <= 1.3 * v.std()]
    return v.sum(), len(v)


@case
def packed(x, m):
    out, kept = np.zeros((2, len(x))), x[m]
    out[1, : len(kept)] = kept
    out[0, len(x) - len(kept) :] = kept[::-1]
    return out


@case
def assigned(x, m):
    y, t = x.copy(), table(x)
    y[m] = np.cumsum(x[m])
    t[m] *= 2
    t[~m, 1] = 7
    t.T[:, m] += x[m]
    return y, t


@case
def assigned_from_elsewhere(x, m):
    y = x.copy()
    y[m] = np.arange(len(x))[: m.sum()]
    y[m[::-1]] = x[m]
    return y


@case
def unequal_masks(x, m):
    return x[m] + x[np.arange(len(x)) < 3], x[m][:1] * x[m]


@case
def joined(x, m):
    v = x[m]
    return np.concatenate([v, x[:2], v[1:]]), np.append(v, 1.0), np.diff(v), np.stack([v, -v], 1)


@case
def positions(x, m):
    grid = m[:, None] & (table(np.arange(len(x))) > 0)
    t = table(x)
    t[np.where(grid)] = 0
    return np.argwhere(grid), np.nonzero(grid), np.where(m)[0], table(x)[grid], t


@case
def crossed(x, m):
    square = np.outer(x, x)
    return square[np.ix_(m, m)], square[m][:, m], square[m, m], square[m, 1], square[2, m]


@case
def groups(x, m):
    keys, group, count = np.unique(labels(x)[m], return_inverse=True, return_counts=True)
    means = np.bincount(group, x[m]) / count
    return keys, means, x[m] - means[group]


@case
def distinct(x, m):
    rows = np.stack([labels(x), m], 1)
    flags = {"return_index": True, "return_inverse": True, "return_counts": True}
    return np.unique(x), np.unique(x[m], **flags), np.unique(rows, axis=0, **flags)


@case
def sets(x, m):
    a, b = labels(x)[m], labels(x)[:2]
    return np.union1d(a, b), np.intersect1d(a, b), np.setdiff1d(a, b), np.setxor1d(a, b)


@case
def left_out(x, m):
    first = np.argmax(m)
    return (
        *(np.delete(x, which) for which in (m, first, np.flatnonzero(m), slice(first, None))),
        *(np.compress(m, table(x), 0), np.extract(m, x), np.trim_zeros(m * 1)),
    )


@case
def cut_and_put_in(x, m):
    first = np.argmax(m)
    parts = np.split(x, [first, first + 2]), np.split(x, np.stack([first, m.sum()]))
    return parts, np.insert(x, m.sum(), 9), np.insert(table(x), first - 3, [[1], [2]], axis=0)


@case
def bounded_by_their_making(x, m):
    group = np.unique(labels(x), return_inverse=True)[1]
    counts = map(np.bincount, (m, m.astype(int), labels(x) % 7, np.cumsum(m), np.flatnonzero(m)))
    return *counts, np.ones(group.max() + 1)


@case
def sizes_as_numbers(x, m):
    n = len(x[m])
    return (
        np.array_equal(x[m], x[2:4]),
        n == 0,
        n > 3,
        n / 2,
        np.arange(n),
        np.ones(m.sum()),
        np.linspace(0, 1, n),
    )


@case
def reshaped(x, m):
    t = table(x)[m]
    return t.ravel(), t.T.ravel(), t.reshape(3, len(t)), np.repeat(x[m], 2), np.tile(x[m], 2)


@case
def slices(x, m):
    i, y = np.argmax(m), np.where(m, x, 1)
    return y[:i], y[i:], y[i + 1 :][::-1], y[max(0, i - 2) : i + 1], y[i::2], y[i::-2], y[:-i]


@case
def slices_of_either_sign(x, m):
    i, y = labels(x).sum() % 23 - 11, np.where(m, x, 1)
    return y[:i], y[i:].sum(), y[i : i + 3], y[i:2:-1], y[i + 4 : i : -2], y[i:-i]


@case
def reduced_slices(x, m):
    i, y = np.argmax(m), np.where(m, x, 1)
    return y[:i] @ y[:i], (y[i + 1 :] * y[::-1][i + 1 :]).sum(), y[i:].max(), y[i:].argmax()


@case
def written_slices(x, m):
    i, y, keep = np.argmax(m), np.where(m, x, 1), m.copy()
    a = np.outer(y, y)
    a[i + 1 :, i:] -= np.outer(y[i + 1 :], a[i, i:])
    a[i, :i] = a[:i, i] + 1
    keep[i + 1 :] &= y[i + 1 :] > 0
    tail = y[i:]
    y *= 2
    tail[::2] = -1
    y[i : i + 2] += 1
    return a, keep, y, tail


@case
def in_a_loop(x, m):
    y = np.where(m, x, 1)

    def step(total, i):
        i = np.clip(i, 0, len(x) - 1)
        return total + y[:i] @ y[:i], y[i:][y[i:] > 0].sum() + y[max(0, i - 2) : i + 1].mean()

    return scan(x, step, 0.0, np.arange(len(x)))


@case
def loop_over_selection(x, m):
    return scan(x, lambda total, v: (total / 2 + v, total), 0.0, x[m])


@case
def in_a_branch(x, m):
    v = x[m]
    if isinstance(x, ew.Array):
        return ew.cond(len(v) > 1, lambda: v - v[1:].max(), lambda: v)
    return v - v[1:].max() if len(v) > 1 else v


_VALUES = np.array([0.5, -1.25, 3.0, 2.0, -0.75, 1.5, 4.0, 0.25])
_SOME = np.array([0, 0, 1, 1, 0, 1, 0, 0], bool)

INPUTS = {
    "some": (_VALUES, _SOME),
    "none": (_VALUES, np.zeros(8, bool)),
    "one": (_VALUES, np.arange(8) == 7),
    "all": (_VALUES, np.ones(8, bool)),
    "spoiled": (np.where(_SOME, _VALUES, [np.nan, np.inf, -np.inf, np.nan] * 2), _SOME),
}


def leaves(tree):
    is_nested = isinstance(tree, tuple | list)
    return [y for x in tree for y in leaves(x)] if is_nested else [np.asarray(tree)]


def score(*fns):
    """One number that shows each element of each result, and its place."""

    def scored(x, m):
        arrays = [y.ravel() * 1.0 for fn in fns for y in leaves(fn(x, m))]
        return sum(np.sin(y) @ np.arange(1, len(y) + 1) for y in arrays)

    return scored


def assert_like_numpy(compiled, fn, part=slice(None)):
    """The same values or the same kind of error, for each of the `INPUTS`."""
    for name, (x, m) in INPUTS.items():
        try:
            expected = leaves(fn(x[part], m[part]))
        except (ValueError, IndexError) as error:
            with pytest.raises(ew.ShapeError if isinstance(error, ValueError) else ew.BoundsError):
                compiled(x[part], m[part])
            continue
        for got, want in zip(leaves(compiled(x[part], m[part])), expected, strict=True):
            np.testing.assert_allclose(got, want, 1e-12, 1e-12, err_msg=name, strict=True)
