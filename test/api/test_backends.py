"""The cases in which backends are known to part, compared bit for bit on all four.

The expected values are written out. Everything is one program, so each backend compiles once.
"""

import functools

import numpy as np
import pytest
from ml_dtypes import bfloat16
from table.cases import leaves

import edgewise as ew

nan, inf = np.nan, np.inf


def f32(*values):
    return np.array(values, np.float32)


def with_nan(count):
    return np.where(np.arange(count) == 1, nan, np.arange(count)).astype(np.float32)


def count_down(x):
    return ew.while_loop(lambda i: x[i] > 0, lambda i: i + 1, np.int64(0))


CASES = {
    "argmax sees subnormals": (ew.argmax, [f32(-1, -0.0, 1e-45)], np.int64(2)),
    "argmin of infinities": (ew.argmin, [f32(inf, inf)], np.int64(0)),
    "a long max keeps NaN": (ew.max, [with_nan(4096)], np.float32(nan)),
    "top_k ranks -NaN first": (lambda x: ew.top_k(x, 1)[1], [f32(1, -nan, 3)], np.array([1])),
    "a long sort is stable": (
        ew.argsort,
        [np.arange(300) % 2],
        np.concat([np.arange(0, 300, 2), np.arange(1, 300, 2)]),
    ),
    "zeros have an order": (
        lambda a, b: (ew.maximum(a, b), ew.minimum(a, b), ew.relu(a)),
        [f32(0.0, -0.0, nan, 1), f32(-0.0, 0.0, 1, nan)],
        (f32(0, 0, nan, nan), f32(-0.0, -0.0, nan, nan), f32(0, 0, nan, 1)),
    ),
    "rounding keeps the sign": (
        lambda x: (ew.round(x), ew.ceil(x), -x),
        [f32(-0.25, 2.5, 0, 8388609)],
        (f32(-0.0, 2, 0, 8388609), f32(-0.0, 3, 0, 8388609), f32(0.25, -2.5, -0.0, -8388609)),
    ),
    "init enters once": (
        lambda x: ew.reduce(x, 10, lambda a, b: a + b, 0),
        [np.ones(100, np.float32)],
        np.float32(110),
    ),
    "casts saturate": (
        lambda x: x.astype("int32"),
        [f32(nan, inf, 3e9, -3e9)],
        np.array([0, 2**31 - 1, 2**31 - 1, -(2**31)], np.int32),
    ),
    "division is exact": (lambda x: ew.floor(x / 41), [f32(41, 82)], f32(1, 2)),
    "division by zero": (
        lambda a, b: (a // b, a % b),
        [np.array([0, 7, -(2**63)]), np.array([0, 0, -1])],
        (np.array([0, 0, -(2**63)]), np.array([0, 0, 0])),
    ),
    "float64 is kept": (
        lambda x: x + 1,
        [np.array([2.0**-52, 1e300])],
        np.array([1 + 2.0**-52, 1e300]),
    ),
    "whole powers are exact": (
        ew.pow,
        [np.array([2.0, -6, 0, 1]), np.array([3.0, 7, 0, nan])],
        np.array([8.0, -279936, 1, 1]),
    ),
    "the sine of a large number": (
        lambda x: ew.round(ew.sin(x) * 100),
        [f32(2.0**70, inf)],
        f32(-100, nan),
    ),
    "half precision sums widely": (
        lambda x: (x.sum(), x @ ew.ones_like(x)),
        [np.array([2048] + [1] * 30, np.float16)],
        (np.float16(2078), np.float16(2078)),
    ),
    "bfloat16 is rounded": (
        lambda x: (x + 1).astype("float32"),
        [np.array([256, 2], bfloat16)],
        f32(256, 3),
    ),
    "scatter drops, and the last wins": (
        lambda x, i, y: x.at[i].set(y, mode="drop"),
        [f32(0, 0, 0), np.array([1, 7, 1, -9]), f32(1, 2, 3, 4)],
        f32(0, 3, 0),
    ),
    "scatter leaves its operand": (
        lambda x, i: (x.at[i].add(1), x.at[i].max(nan), x + 0.5),
        [f32(0, 1, 2), np.array([1, 1])],
        (f32(0, 3, 2), f32(0, nan, 2), f32(0.5, 1.5, 2.5)),
    ),
    "gather clips": (
        lambda x, i: ew.take(x, i, mode="clip"),
        [f32(10, 20, 30), np.array([5, 2**40])],
        f32(30, 30),
    ),
    "a checked loop": (count_down, [f32(3, 2, 0, 1)], np.int64(2)),
    "empty arrays": (
        lambda a, b: (a @ b, a.sum(1), b.T),
        [np.zeros((2, 0), np.float32), np.zeros((0, 3), np.float32)],
        (np.zeros((2, 3), np.float32), f32(0, 0), np.zeros((3, 0), np.float32)),
    ),
    "complex parts stay apart": (
        ew.conj,
        [np.array([complex(inf, 1), complex(-0.0, nan)])],
        np.array([complex(inf, -1), complex(-0.0, nan)]),
    ),
}
INPUTS = {name: inputs for name, (_, inputs, _) in CASES.items()}

on_each_backend = pytest.mark.parametrize(
    ("backend", "named"),
    [
        pytest.param(backend, named, marks=pytest.mark.xdist_group(f"parting-{backend}-{named}"))
        for backend in ("reference", "xla", "stablehlo", "iree")
        for named in (False, True)
    ],
)
pytestmark = [on_each_backend, pytest.mark.share(2 * (len(CASES) + 1))]


@functools.cache
def compiled(backend, named):
    def everything(inputs):
        return {name: CASES[name][0](*arrays) for name, arrays in inputs.items()}

    specs = {
        name: [ew.Spec([f"n{size}" for size in x.shape], x.dtype) for x in arrays]
        for name, arrays in INPUTS.items()
    }
    return ew.trace(everything, specs if named else INPUTS).compile(backend)


@functools.cache
def results(backend, named):
    return compiled(backend, named)(INPUTS)


@pytest.mark.parametrize("name", CASES)
def test_agreement(backend, named, name):
    for got, want in zip(
        leaves(results(backend, named)[name]), leaves(CASES[name][2]), strict=True
    ):
        got = np.asarray(got)
        # Python's repr tells the zeros apart, and not the NaNs.
        assert (got.dtype, got.shape, repr(got.tolist())) == (
            want.dtype,
            want.shape,
            repr(want.tolist()),
        )


def test_a_failed_check_ends_the_loop(backend, named):
    with pytest.raises(ew.BoundsError, match=r"index 4 .* size 4") as raised:
        compiled(backend, named)({**INPUTS, "a checked loop": [f32(1, 1, 1, 1)]})
    assert "x[i] > 0" in raised.value.location.text
