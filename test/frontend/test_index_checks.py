"""Indices that are data: their values, their gradients, and BoundsError from compiled code."""

import numpy as np
import pytest

import edgewise as ew

X = np.array([10, 20, 30], np.float32)
CHECKED = {
    "subscript": (lambda x, i: x[i], [30, 10, 30]),
    "take": (ew.take, [30, 10, 30]),
    "take_along_axis": (ew.take_along_axis, [30, 10, 30]),
    "one_hot": (lambda x, i: ew.one_hot(i, 3) @ x, [30, 10, 30]),
    "set": (lambda x, i: x.at[i].set(x + 1), [21, 20, 31]),
    "add": (lambda x, i: x.at[i].add(x + 1), [31, 20, 72]),
    "min": (lambda x, i: x.at[i].min(x + 1), [10, 20, 11]),
    "max": (lambda x, i: x.at[i].max(x + 1), [21, 20, 31]),
}


@pytest.mark.parametrize("name", CHECKED)
def test_value_gradient_and_bounds(jit, name):
    fn, expected = CHECKED[name]
    compiled, inside = jit(fn), np.array([2, 0, -1])
    assert compiled(X, inside).tolist() == expected
    for bad in (3, 5, -4, 2**63 - 1, -(2**63)):
        with pytest.raises(ew.BoundsError, match=f"index {bad} is out of range .* of size 3"):
            compiled(X, np.array([0, bad, 9]))
    ew.testing.check_grads(fn, X.astype(float), inside, backend="reference")


def test_the_check_stays_under_grad_and_when_the_value_is_unused(jit):
    for fn in (ew.grad(lambda x, i: x[i].sum()), lambda x, i: (x[i], x)[1]):
        ids = np.zeros(5000, np.int32)
        ids[-1] = 5
        with pytest.raises(ew.BoundsError, match=r"index 5 .* size 3"):
            jit(fn)(X, ids)


def test_the_first_check_to_fail_is_the_one_raised(jit):
    read = jit(lambda x, i, j: x[i] + x[:2][j])
    for i, j, words in [(7, 9, "index 7 .* size 3"), (0, 9, "index 9 .* size 2")]:
        with pytest.raises(ew.BoundsError, match=words):
            read(X, np.array(i), np.array(j))


def test_the_last_of_many_repeats_wins_and_gets_the_gradient(jit):
    def written(values, ids):
        return ew.zeros(2, "float32").at[ids].set(values)[1]

    value, g = jit(ew.value_and_grad(written))(np.arange(5000, dtype="f4"), np.full(5000, -1))
    assert (value.item(), np.flatnonzero(np.asarray(g)).tolist()) == (4999, [4999])


def unchecked(x, i):
    taken = [ew.take(x, i, mode="clip"), ew.take(x, i, mode="fill", fill_value=-1)]
    return [*taken, x.at[i].set(x, mode="drop"), x.at[i].add(x, mode="drop"), x[x.argmax()]]


def test_modes_without_a_check(jit):
    ids = np.array([7, 0, -9])
    expected = [[30, 10, 10], [-1, 10, -1], [20, 20, 30], [30, 20, 30], 30]
    assert [y.tolist() for y in jit(unchecked)(X, ids)] == expected
    ew.testing.check_grads(unchecked, X.astype(float), ids, backend="reference")


def test_a_program_without_checks_has_no_status():
    assert "check " not in str(ew.trace(unchecked, X, np.arange(3)))
    for mode, has_status in [("clip", False), ("raise", True)]:
        program = ew.trace(lambda x, i, mode=mode: ew.take(x, i, mode=mode), X, np.arange(2))
        assert ("tensor<3xi64>" in program.stablehlo()) == has_status
