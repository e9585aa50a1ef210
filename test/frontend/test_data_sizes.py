"""Arrays whose size depends on the data, against NumPy. `load/` has the same on every target."""

import itertools

import numpy as np
import pytest
from programs.data_sized import CASES, INPUTS, assert_like_numpy, leaves, score

import edgewise as ew
from edgewise.ir import dims

pytestmark = [pytest.mark.usefixtures("on_reference"), pytest.mark.filterwarnings("ignore")]

X, MASK = INPUTS["some"]
SPOILED = INPUTS["spoiled"][0]


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name):
    assert_like_numpy(ew.jit(CASES[name]), CASES[name])


def test_bounds_hold_for_all_values():
    a = dims.DataSize(1, 7)
    b = dims.DataSize(2, 7 - dims.named(a))
    i, j = dims.named(a), dims.named(b)
    sizes = [i + j, 7 - i, i * j, j - i * j, (i + 1) // 2 - j, dims.floor_divide(i, j), i - i // 3]
    sizes += [dims.minimum(i, 3) + j, dims.maximum(i - j, 2), dims.minimum(i - 4, j) * i]
    for size in sizes:
        pairs = ((x, y) for x, y in itertools.product(range(8), repeat=2) if x + y <= 7)
        values = [dims.substitute(size, {a: x, b: y}) for x, y in pairs]
        assert dims.upper_bound(size) >= max(values)
        assert not dims.at_least(max(values) - 1, size)
    assert dims.upper_bound(i + j) == 7 and dims.at_least(7, i + j)


def ops_of(fn, *args):
    return [op.kind.name for op in ew.trace(fn, *args)._function.walk()]


def test_what_is_only_reduced_or_assigned_stays_in_place():
    def clipped(x, m):
        y, v, i = x.copy(), x[m], x.argmax()
        y[np.where(x < 0)] = np.exp(x[x < 0])
        v = v[abs(v - v.mean()) < v.std()]
        return y, v.prod(), np.median(v), x[i:] @ x[i:]

    assert {"scatter", "gather", "check"}.isdisjoint(ops_of(clipped, X, MASK))


def test_slices_at_one_counter_have_lengths_that_need_no_check():
    shapes = []

    def fn(a, i):
        i = np.clip(i, 2, 5)
        shapes.append(a[0, i - 2 : i + 3].shape)
        return a[i, i + 1 : 8] @ a[i + 1 :, i] + a[0, max(0, i - 4) : i + 1].mean()

    assert "check" not in ops_of(fn, np.ones((8, 8)), np.int64(3))
    assert shapes == [(5,)]


def logs(x, m):
    kept = np.log(x[m])
    return (np.outer(kept, x[m]) @ kept).sum() + np.sqrt(x)[m][x[m] > 1.7].sum()


@pytest.mark.parametrize("name", ["plain", "vmap", "program"])
def test_what_is_dropped_reaches_no_gradient(name):
    fn = {
        "plain": lambda: logs,
        "vmap": lambda: lambda x, m: ew.vmap(logs)(x[None], m[None])[0],
        "program": lambda: ew.trace(logs, X, MASK).compile(),
    }[name]()
    steps = np.eye(len(X)) * 1e-6
    expected = [(logs(X + h, MASK) - logs(X - h, MASK)) / 2e-6 for h in steps]
    np.testing.assert_allclose(ew.grad(fn)(SPOILED, MASK), expected, rtol=1e-6)


def test_check_numerics_sees_no_padding():
    def fn(x):
        return np.log(x[x > 0]).sum() + (1 / np.sort(x[x > 0])).sum()

    assert ew.jit(fn, check_numerics=True)(X) == pytest.approx(fn(X))
    assert ew.jit(ew.vmap(fn), check_numerics=True)(X[None]) == pytest.approx([fn(X)])
    with pytest.raises(ew.NumericsError, match="log"):
        ew.jit(lambda x: np.log(x[x < 1]).sum(), check_numerics=True)(X)


def test_a_jacobian_shares_its_mask():
    def fn(x):
        out = np.zeros_like(x)
        out[: MASK.sum()] = x[ew.asarray(MASK)] ** 2
        return out

    def rows(x):
        _, pullback = ew.vjp(fn, x)
        return ew.vmap(lambda g: pullback(g)[0])(np.eye(8))

    assert ew.jit(rows)(X)[:3].tolist() == np.diag(2 * X)[MASK].tolist()


def test_dimensions_with_names():
    fn = score(CASES["written_slices"], CASES["groups"])
    program = ew.trace(fn, ew.Spec(["n"], "float64"), ew.Spec(["n"], "bool"))
    compiled = ew.parse(str(program)).compile()
    for n in (4, 8):
        assert compiled(X[:n], MASK[:n]) == pytest.approx(fn(X[:n], MASK[:n]))


def test_dynamic_axes():
    returned = CASES["returned"]
    fn = ew.jit(returned, dynamic=True, backend="xla")
    for n in (5, 7):
        for got, expected in zip(fn(X[:n], MASK[:n]), returned(X[:n], MASK[:n]), strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)


def test_selections_are_printed_stored_and_returned_as_arrays(capsys):
    seen = []

    def fn(x):
        seen.append(kept := x[x > 2])
        print(kept, len(kept), f"{kept.size}", kept.shape, "%02d" % len(kept))  # noqa: UP031
        return kept[kept.argmax() :]

    assert leaves(ew.jit(fn)(ew.asarray(X)))[0].tolist() == [4]
    assert np.asarray(seen[0]).tolist() == [3, 4]
    assert capsys.readouterr().out == "[3. 4.] 2 2 (2,) 02\n"


def test_lines_before_a_failure_are_printed(capsys):
    def fn(x):
        ew.debug.print("{}", x[x > 2])
        return x[x > 9][0]

    with pytest.raises(ew.BoundsError, match="index 0 is out of range for axis 0 of size 0"):
        ew.jit(fn)(X)
    assert capsys.readouterr().out == "[3. 4.]\n"


@pytest.mark.parametrize(
    ("fn", "error", "words"),
    [
        (lambda x: x[x > 0] + x[x > 1], ew.ShapeError, r"broadcast f64\[6\] with f64\[4\]"),
        (lambda x: ew.vmap(lambda y: y[y > 0])(x[None]), ew.ShapeError, "a result of vmap"),
        (lambda x: ew.cond(x[0] > 0, lambda: x[x > 0], lambda: x), ew.ShapeError, "cond passes"),
        (lambda x: ew.scan(lambda c, v: (c[c > v], v), x, x), ew.ShapeError, "scan passes"),
        (lambda x: np.arange(x.astype(int)[0]), ew.TraceError, "give a size a bound"),
        (lambda x: np.bincount(x.astype(int)), ew.TraceError, "minlength=n"),
        (lambda x: [0] * len(x[x > 0]), ew.TraceError, "Python number of a size"),
        (lambda x: np.random.rand(len(x[x > 0])), ew.TraceError, "Python number of a size"),
        (lambda x: np.zeros(x.argmin() - 2), ew.ShapeError, r"shape \(-1\)"),
    ],
)
def test_errors(fn, error, words):
    with pytest.raises(error, match=words):
        ew.jit(fn)(X)
