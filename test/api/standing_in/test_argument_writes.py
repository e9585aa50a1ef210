"""What a jitted function writes into its arguments reaches the caller's arrays, or is refused."""

import numpy as np
import pytest

import edgewise as ew


def relax(u, by):
    u[1:-1] += by[1:-1] * u[:-2]
    return u.sum()


def fill(out, x):
    out[...] = 2 * x


def in_every_way(u, state):
    np.negative(u, out=u)
    state["rows"][0].T[::-1][0] *= 3
    state["rows"][1].sort()
    u[u < -2] = 0


def swap(a, b):
    a[...], b[...] = b.copy(), a.copy()


def test_writes_reach_the_caller_and_warm_calls_run_no_python(jit, monkeypatch):
    def arguments():
        return np.arange(4.0), {"rows": [np.ones((2, 3)), np.array([3, 1, 2])]}

    fast, ours, theirs = jit(in_every_way), arguments(), arguments()
    for _ in range(3):
        assert fast(*ours) is in_every_way(*theirs)
        np.testing.assert_equal(ours, theirs)
        monkeypatch.setattr("edgewise.driver.jit.LiveCall", None)


@pytest.mark.share(4)
@pytest.mark.parametrize(
    "dtype, part",
    [
        (float, np.s_[1]),
        (float, np.s_[::-1, 1::2]),
        (float, np.s_[1, 2, ...]),
        (np.dtype(float).newbyteorder(), np.s_[:, 1]),
    ],
)
def test_any_view_of_a_larger_array_is_written(jit, dtype, part):
    def bump(x):
        x += 1
        x *= x
        return x

    ours, theirs, fast = *(np.arange(12).reshape(3, 4).astype(dtype) for _ in "ab"), jit(bump)
    for _ in range(2):
        assert fast(view := ours[part]) is view
        bump(theirs[part])
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_mapped_file_is_written(tmp_path):
    x = np.memmap(tmp_path / "x", float, "w+", shape=(2, 3))
    ew.jit(fill)(x[:, ::2], np.ones((2, 2)))
    x.flush()
    assert np.fromfile(tmp_path / "x").tolist() == [2, 0, 2] * 2


def test_what_numpy_may_have_copied_is_not_taken_for_the_argument():
    def converted(x):
        np.asarray(x, float)[0] = 1

    def flattened(x):
        x.reshape(-1)[0] = 1

    for fn, x in (converted, np.zeros(2, ">f8")), (flattened, np.zeros((3, 3))[:, :2]):
        with pytest.raises(ew.TraceError, match="whether NumPy shares"):
            ew.jit(fn)(x)
        assert not x.any()


@pytest.mark.share(3)
@pytest.mark.parametrize("options", [{}, {"check_numerics": True}, {"dynamic": True}])
def test_a_returned_argument_or_view_is_the_callers(jit, options):
    def step(u):
        u += 1
        return u, u[1:], u.T, u[: len(u) - 2], u, u * 1

    fast = jit(step, **options)
    for n in 5, 5, 6:
        whole, tail, turned, head, again, new = fast(u := np.zeros((n, 2)))
        assert whole is u is again and (u == 1).all()
        u[:] = np.arange(2 * n).reshape(n, 2)
        np.testing.assert_equal((tail, turned, head), (u[1:], u.T, u[:-2]))
        assert (new == 1).all()


def test_two_arguments_change_places(jit):
    a, b = np.zeros(3), np.ones(3)
    jit(swap)(a, b)
    assert (a.tolist(), b.tolist()) == ([1] * 3, [0] * 3)


def test_a_failed_check_changes_nothing(jit):
    @jit
    def put(x, i):
        x[0] = 7
        x[i] += 1

    x = np.zeros(3)
    for _ in range(2):
        with pytest.raises(IndexError):
            put(x, np.int64(3))
        assert not x.any()
        put(np.zeros(3), np.int64(2))


@pytest.mark.parametrize("dynamic", [False, True])
def test_what_is_written_before_an_exception_stays(dynamic):
    @ew.jit(dynamic=dynamic)
    def fails(x):
        x += 1
        raise KeyError("mine")

    x = np.zeros(3)
    for count in 1, 2:
        with pytest.raises(KeyError, match="mine"):
            fails(x)
        assert x.tolist() == [count] * 3
    with pytest.raises(KeyError, match="mine"):
        fails.precompile(x)
    assert x.tolist() == [2] * 3


def test_a_read_only_argument_raises_at_every_call():
    fast, a, frozen = ew.jit(swap), np.zeros(3), np.ones(3)
    frozen.flags.writeable = False
    for _ in range(2):
        with pytest.raises(ValueError, match=r"read-only.*argument b"):
            fast(a, frozen)
        assert not a.any()
        fast(np.zeros(3), np.ones(3))
    ew.jit(fill)(a, frozen)
    assert a.tolist() == [2] * 3


def test_overlapping_arguments_are_refused_at_every_call():
    fast, x = ew.jit(fill), np.arange(6.0)
    repeated = np.lib.stride_tricks.as_strided(x, (3,), (0,))
    whole = np.ones(3)
    for _ in range(2):
        for pair in (whole, whole), (x[:3], x[2:5]), (x[::2], x[:3]), (repeated, whole):
            with pytest.raises(ew.TraceError, match="overlap"):
                fast(*pair)
        assert x[1::2].tolist() == [1, 3, 5] and whole.tolist() == [1] * 3
        fast(x[::2], x[1::2])
        fast(np.ones(3), whole)
    assert x.tolist() == [2, 1, 6, 3, 10, 5]


@pytest.mark.parametrize("use", [lambda table: table, np.sort])
def test_overlap_with_an_array_outside_is_refused_at_every_call(use):
    tables = {"used": np.ones(3), "other": np.ones(3)}
    fast = ew.jit(lambda x: fill(x, x + use(tables["used"])))
    for _ in range(3):
        with pytest.raises(ew.TraceError, match="overlaps an array outside"):
            fast(tables["used"][:])
        fast(tables["other"])
        tables["used"] = np.ones(3)
    assert tables["other"].tolist() == [22] * 3


@pytest.mark.parametrize("donated", [(), "u"])
def test_an_array_gets_a_new_buffer(jit, donated):
    def step(u, out):
        u += 1
        out[:] = u
        return u

    fast, u, out = jit(step, donate_argnames=donated), ew.asarray(np.zeros(3)), np.zeros(3)
    for count in 1, 2, 3:
        assert fast(u, out) is u
        assert u.tolist() == out.tolist() == [count] * 3


def test_a_row_of_an_array_reaches_its_parent():
    fast, a = ew.jit(fill), ew.zeros((2, 2))
    before = np.asarray(a)
    for _ in range(2):
        fast(a[1], ew.ones(2))
        with pytest.raises(ew.TraceError, match="overlaps"):
            fast(a[0], a[0])
        with pytest.raises(ew.TraceError, match="reshaped"):
            fast(a.reshape(-1)[:2], ew.ones(2))
    assert a.tolist() == [[0, 0], [2, 2]] and not before.any()


def test_other_classes_are_refused():
    import jax.numpy as jnp
    import pandas as pd

    def through_numpy(out, x):
        np.asarray(out)[...] = x

    fast, x = ew.jit(through_numpy), jnp.ones(2)
    fast(ew.asarray(x), x)
    for out in jnp.zeros(2), pd.Series([0.0, 0.0]), np.zeros((1, 2)).view(np.matrix):
        with pytest.raises(ew.TraceError, match="cannot write into the argument out"):
            fast(out, x)
        assert not np.asarray(out).any()


def test_dynamic_sizes_share_an_executable(monkeypatch):
    fast = ew.jit(relax, dynamic={"u": 0, "by": 0})
    fast.precompile(*[ew.Spec((8,), "float64")] * 2)
    monkeypatch.setattr("edgewise.driver.jit.LiveCall", None)
    for n in 5, 7, 8:
        ours, theirs, by = np.arange(float(n)), np.arange(float(n)), np.full(n, 2.0)
        assert fast(ours, by) == relax(theirs, by)
        np.testing.assert_array_equal(ours, theirs)


def test_precompile_writes_nothing():
    ew.jit(fill).precompile(x := np.ones(3), x)
    assert x.tolist() == [1] * 3


@pytest.mark.parametrize("check_numerics", [False, True])
def test_a_jitted_function_writes_within_another(check_numerics):
    inner, table = ew.jit(fill, check_numerics=check_numerics), np.zeros(2)

    @ew.jit
    def outer(u, x):
        inner(u[1:], x)
        inner(made := np.zeros(2), u[1:])
        inner(table, made)
        return made

    u = np.zeros(3)
    for x in 1, 2:
        assert outer(u, np.full(2, x)).tolist() == [4 * x] * 2
        assert u.tolist() == [0, 2 * x, 2 * x] and table.tolist() == [8 * x] * 2


@pytest.mark.parametrize("fn", [relax, ew.jit(relax)])
@pytest.mark.parametrize(
    "transform",
    [
        ew.trace,
        lambda fn, *xs: ew.grad(fn)(*xs),
        lambda fn, *xs: ew.grad(fn, 1)(*xs),
        lambda fn, *xs: ew.jit(ew.grad(fn, 1))(*xs),
        lambda fn, *xs: ew.vmap(fn)(*(x[None] for x in xs)),
    ],
)
def test_only_jit_hands_a_write_back(fn, transform):
    with pytest.raises(ew.TraceError, match="cannot write into"):
        transform(fn, u := np.ones(3), np.ones(3))
    assert u.tolist() == [1] * 3
