"""A subnormal that the program itself makes is not lost where a divisor or a log would show it."""

import numpy as np
import pytest
from ml_dtypes import finfo
from oracles import FLOATS

import edgewise as ew
from edgewise.ir.calls import inline_calls
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.passes.targets.underflow import keep_underflow_gradual


def test_the_examples(on_target):
    def run(zero, x):
        return np.log(zero + 1e-40), np.exp(x) / np.exp(x).sum()

    logarithm, shares = on_target(run)(np.float32(0), np.float32([-90, -91]))
    assert logarithm == pytest.approx(-92.1034, rel=1e-6)
    assert shares == pytest.approx([0.731059, 0.268941], rel=1e-4)


def test_a_constant_that_changes(jit):
    settings = {}
    run = jit(lambda x: np.log(x + settings["epsilon"]))
    for settings["epsilon"] in (1e-10, 1e-20, 1e-40, 1e-42, 1e-30):
        assert run(np.float32(0)) == pytest.approx(np.log(np.float32(settings["epsilon"])))


def assert_like_numpy(jit, fn, x):
    with np.errstate(all="ignore"):
        wanted = fn(x)
    info = finfo(x.dtype)
    for i, (got, want) in enumerate(zip(jit(fn)(x), wanted, strict=True)):
        got, want = (np.asarray(y, np.float64) for y in (got, want))
        # A subnormal has fewer digits, and its last one may be another than NumPy's.
        error = 4 * float(info.eps) ** 0.75
        np.testing.assert_allclose(got, want, error, float(info.tiny), err_msg=f"result {i}")


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.share(4)
def test_after_exp(on_target, dtype):
    def run(x):
        e, ones = np.exp(x), np.ones(2, dtype)
        shares = e / e.sum(1, keepdims=True)
        return (
            *(shares, np.log(shares), np.log(e.sum(1)), np.log(e.max(1)), np.log(e.T[::-1])),
            np.log(e[:, 0] + e[:, 1]),
            (e * np.array([2, 5], dtype)).sum(1) / (e @ ones).astype(dtype),
            e / np.array(1e-30, dtype),
            np.log(np.where(x < 0, e, ones)),
            np.cumsum(e, 1) / e[:, :1],
        )

    edge, top = np.log(float(finfo(dtype).tiny)), np.log(float(finfo(dtype).max))
    rows = [[edge - 1, edge - 2], [edge + 1, edge - 1], [0, edge - 1], [1, 2], [top - 2, top - 3]]
    rows += [
        [-np.inf, edge - 1],
        [-np.inf, -np.inf],
        [2 * edge, 2 * edge],
        [top + 1, 0],
        [np.nan, 0],
    ]
    assert_like_numpy(on_target, run, np.array(rows, dtype))


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.share(4)
def test_with_a_subnormal_constant(on_target, dtype):
    small = dtype.type(finfo(dtype).tiny / 8)

    def run(x):
        floor = np.maximum(x, small)
        return (
            *(np.log(x + small), np.log(floor), np.log(np.clip(x, small, np.ones_like(small)))),
            *(
                x / (abs(x) + small),
                x / small,
                x * small,
                np.sqrt(floor),
                floor ** np.array(-0.25, dtype),
            ),
            *(x < small, floor > 0, floor == x, floor.astype(bool), floor.astype("float64")),
        )

    info = finfo(dtype)
    assert_like_numpy(
        on_target, run, np.array([0, info.tiny, 1, 3, info.max, np.inf, np.nan], dtype)
    )


def test_the_log_of_a_library_function(on_target):
    def run(x):
        return np.log(ew.nn.softmax(x))[1], np.log(ew.nn.sigmoid(x))[1]

    assert on_target(run)(np.float32([0, -90])) == pytest.approx((-90, -90), rel=1e-6)


def test_in_a_loop_and_under_grad(on_target):
    def share(x):
        return (np.exp(x) / np.exp(x).sum())[0]

    def run(rows):
        return ew.scan(lambda c, x: (c, share(x)), 0, rows)[1], ew.grad(share)(rows[1])

    shares, gradient = on_target(run)(np.float32([[-90, -91], [-88, -88]]))
    assert shares == pytest.approx([0.731059, 0.5], rel=1e-4)
    assert gradient == pytest.approx([0.25, -0.25], rel=1e-4)


@pytest.mark.parametrize(("dtype", "ends"), [("float32", [86, 88, -90]), ("float16", [10, -12])])
@pytest.mark.share(3)
def test_gradients_at_the_ends_of_the_range(on_target, dtype, ends):
    spellings = [
        lambda z: (np.exp(z) / np.exp(z).sum())[0],
        lambda z: np.log(np.exp(z).mean()) / 1024,
        lambda z: np.exp(z[0]) / (np.exp(z[0]) + np.exp(z[1])),
        lambda z: np.exp(z) @ np.array([1, 0], dtype) / np.exp(z).sum(),
    ]
    p = 1 / (1 + np.exp(-1))
    of_share = [p * (1 - p), -p * (1 - p)]
    run = on_target(lambda z: np.stack([ew.grad(fn)(z) for fn in spellings]))
    for end in ends:
        got = run(np.array([end, end - 1], dtype))
        want = [of_share, [p / 1024, (1 - p) / 1024], of_share, of_share]
        np.testing.assert_allclose(got, want, 2 * finfo(dtype).eps)


def shifted(x, scale=1):
    return np.exp((x - x.max(-1, keepdims=True)) / scale)


@pytest.mark.parametrize(
    "fn",
    [
        ew.nn.softmax,
        ew.nn.log_softmax,
        ew.math.erfc,
        lambda x: (e := shifted(x, 0.7)) / e.sum(-1, keepdims=True),
        lambda x: np.log(shifted(x).sum(-1)),
        lambda x: 1 / (1 + np.exp(-x)),
        lambda x: np.exp(x) / (np.exp(x) + 1),
        lambda x: np.exp(-(x**2) / 2) / 2.5,
        lambda x: np.log(ew.nn.softmax(x) + 1e-9),
        ew.grad(lambda x: ew.nn.cross_entropy(x, np.array([0, 1]))),
    ],
)
def test_the_usual_spellings_pay_nothing(fn):
    traced = ew.trace(fn, ew.Spec((2, 3), "float32"))._function
    for function in map(inline_calls, (traced, parse_function(print_function(traced)))):
        assert keep_underflow_gradual(function) is function
