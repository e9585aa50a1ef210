"""Types that are equal only under a constraint, such as f32[n] and f32[3] where n == 3."""

import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(2)


def mixed(named, fixed):
    """Gives ops of each kind one operand of named sizes and one of static sizes."""
    grown = ew.while_loop(lambda x: x.sum() < 100, lambda x: fixed + x, named)
    shrunk = ew.while_loop(lambda x: x.sum() > 0, lambda x: named * 0 + x - 1, fixed)
    return [
        named + fixed,
        ew.where(fixed > 2, named, fixed),
        named.reshape(6),
        fixed.reshape(named.shape[::-1]),
        ew.concat([named, fixed]),
        ew.concat([fixed, named], 1),
        named @ fixed.T,
        fixed.T @ named,
        ew.broadcast_to(named, (2, 2, 3)),
        ew.broadcast_to(fixed, (2, *named.shape)),
        named[1, :2],
        named.at[:2, :3].add(fixed),
        fixed.at[np.array([1, 0])].set(named),
        ew.take_along_axis(named, ew.argsort(-fixed), 1),
        *ew.reduce((named, fixed), (0, 0), lambda a, b: (a[0] + b[0], a[1] + b[1]), 1),
        ew.cond(named.sum() > 0, lambda: named, lambda: fixed),
        ew.cond(named.sum() > 0, lambda: fixed, lambda: named),
        *ew.scan(lambda total, row: (total + row[0] * row[1], total), fixed[0], (named, fixed)),
        *ew.grad(lambda a, b: (a * b).sum(), (0, 1))(named, fixed),
        grown,
        shrunk,
    ]


@pytest.mark.parametrize("backend", ["stablehlo", "iree"])
def test_names_stand_for_numbers(backend):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    run = ew.trace(mixed, ew.Spec(("n", "m"), "float32"), x).compile(backend)
    expected = ew.jit(mixed, backend="reference")(x * x, x)
    assert [y.tolist() for y in run(x * x, x)] == [y.tolist() for y in expected]


def test_each_size_is_computed_once_and_plainly():
    def doubled(x):
        return ew.ones((2 * x.shape[0],)) + ew.arange(2 * x.shape[0]), ew.ones(x.shape)

    text = ew.trace(doubled, ew.Spec("n", "float32")).stablehlo()
    assert text.count("stablehlo.get_dimension_size") == text.count("stablehlo.multiply") == 1


@pytest.mark.parametrize("backend", ["stablehlo", "iree"])
def test_a_named_size_beyond_32_bits_is_refused(backend):
    run = ew.trace(lambda x: x.sum() + x.shape[0], ew.Spec(("n", "m"), "int64")).compile(backend)
    assert run(np.zeros((2**31 - 1, 0), np.int64)).item() == 2**31 - 1
    with pytest.raises(ew.BackendError, match="n is 2,147,483,648"):
        run(np.zeros((2**31, 0), np.int64))
