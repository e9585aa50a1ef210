"""NumPy in, NumPy out; and Arrays that change as NumPy's do."""

import gc
import json
import types

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from oracles import assert_same

import edgewise as ew

X = np.array([1.0, 2.0, 3.0])


def test_numpy_in_gives_numpy_out(on_reference):
    def total(x):
        return (x * x).sum()

    out, pullback = ew.vjp(total, X)
    arrays = [ew.jit(abs)(X), ew.grad(total)(X), ew.vmap(total)(X), pullback(1.0)[0]]
    scalars = [ew.jit(total)(X), ew.trace(total, X).compile()(X), ew.jit(np.abs)(-14.0), out]
    assert all(type(x) is np.ndarray and x.flags.writeable for x in arrays)
    assert all(type(x) is np.float64 for x in scalars)
    assert json.dumps(scalars) == "[14.0, 14.0, 14.0, 14.0]"


def test_pythons_numbers_and_an_outer_instance_come_back_as_they_are(on_reference):
    holder = types.SimpleNamespace()

    def fn(x, k):
        return len(x), int(x.argmax()), float(x[0]), 0.5**k, k > 0, x[0], holder

    jitted = ew.jit(fn)
    for _ in range(2):
        assert [(type(y), y) for y in jitted(X, 2)] == [(type(y), y) for y in fn(X, 2)]


def test_an_array_or_a_device_keeps_arrays():
    add = ew.jit(lambda x, y: x + y)
    results = [add(X, ew.asarray(X)), add(jnp.ones(3), X), ew.jit(abs, device="cpu")(X)]
    assert all(isinstance(x, ew.Array) for x in results)


@pytest.mark.parametrize("count", [3, 2**12, 2**18])
def test_results_share_memory_with_nothing(jit, count):
    memory = np.ones(count + 8)
    x, table = memory[-memory.ctypes.data % 64 // 8 :][:count], np.ones(count)

    @jit
    def fn(x):
        y = x * 1
        return x, y, y, y.reshape(1, -1), table, np.ones(count), np.arange(count) * 0.0 + 1

    first = fn(x)
    for position, result in enumerate(first):
        result[...] = position + 2
    views = [result[:] for result in first]
    del first, result
    gc.collect()
    for _ in range(2):
        assert all((y == 1).all() for y in (*fn(x), x, table))
    assert [np.unique(y).tolist() for y in views] == [[i + 2] for i in range(7)]


@pytest.mark.parametrize("dtype", [bool, ew.bfloat16, np.complex64])
def test_a_large_result_is_not_copied(dtype):
    result = ew.jit(lambda x: x.astype(dtype), target="cpu")(np.ones((2**8, 2**8)))
    assert not result.flags.owndata and result.flags.writeable
    assert_same(result, np.ones((2**8, 2**8), dtype))


def subtract_from_each(a):
    for row in a:
        row -= 0.5


WRITES = [
    "a -= 0.5",
    "b = a; b *= a",
    "a[0] = 7",
    "a[1, 1:] += 2",
    "a[a > 2] = 0",
    "a[a > 2] = [7, 8, 9]",
    "a[[0, 0], [1, 2]] = -1",
    "a[0][1] = 5",
    "a[:, 1:][1][::-1] /= 4",
    "subtract_from_each(a)",
    "row = a[0]; a += 1; row *= 2",
    "b = a[0, 0]; b += 1; c = a[[0]]; c += 1; d = a.copy(); d += 1; e = a.flatten(); e += 1",
    "b = (a + 1).T; b[0] = 3; a[0] = b[:, 0]",
    "np.add.at(a, ([0, 0], [1, 1]), 1)",
]


@pytest.mark.parametrize("statement", WRITES)
def test_an_array_changes_as_numpys_does(statement, on_reference):
    want = np.arange(6.0).reshape(2, 3)
    got = ew.asarray(want)
    view = np.asarray(got)
    for a in (want, got):
        exec(statement, globals(), {"a": a})
    assert_same([got, view], [want, np.arange(6.0).reshape(2, 3)])


def test_a_write_that_cannot_be_done_changes_nothing():
    a = ew.asarray([[1, 2], [3, 4]])
    for statement, error in [
        ("a.T[0] = 1", ew.TraceError),
        ("b = a.reshape(4); b += 1", ew.TraceError),
        ("a += 0.5", ew.DTypeError),
        ("a[2] = 0", ew.BoundsError),
    ]:
        with pytest.raises(error):
            exec(statement, {"a": a})
    assert a.tolist() == [[1, 2], [3, 4]]


def test_a_write_does_not_reach_what_jax_holds():
    theirs = jnp.ones(3)
    ours = ew.asarray(theirs)
    np.add.at(ours, [0], 1)
    assert (theirs.tolist(), ours.tolist()) == ([1, 1, 1], [2, 1, 1])


def test_an_unknown_operand_has_the_say():
    a = ew.asarray(X)
    assert a == pytest.approx(X + 1e-9) and a != pytest.approx(X + 1)
    assert_same(a @ scipy.sparse.csr_array(np.eye(3) * 2), X * 2)
    with pytest.raises(TypeError, match="unsupported operand"):
        a + object()


def test_dlpack_takes_the_standards_arguments():
    a = ew.asarray(X, device="cpu")
    shared, copied = np.from_dlpack(a, device="cpu", copy=False), np.from_dlpack(a, copy=True)
    assert np.shares_memory(shared, np.asarray(a)) and not np.shares_memory(copied, shared)
    assert_same(copied, X)
    with pytest.raises(BufferError):
        a.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="stream"):
        a.__dlpack__(stream=1)
