"""`reduce` refuses a function whose result would depend on the order, and no other."""

import re

import numpy as np
import pytest

import edgewise as ew

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int32", "uint64"]


def trace(fn, *dtypes):
    def total(*arrays):
        if len(arrays) == 1:
            return ew.reduce(arrays[0], False, fn, 0)
        return ew.reduce(arrays, (False,) * len(arrays), fn, 0)

    return ew.trace(total, *(ew.Spec("n", dtype) for dtype in dtypes))


def either(first, a, b):
    return tuple(np.where(first, x, y) for x, y in zip(a, b, strict=True))


def welford(a, b):
    count, step = a[0] + b[0], b[1] - a[1]
    share = b[0].astype(step.dtype) / (count.astype(step.dtype) + 1e-6)
    return count, a[1] + step * share, a[2] + b[2] + step * step * a[0].astype(step.dtype) * share


def online_softmax(a, b):
    top = np.maximum(a[0], b[0])
    return top, a[1] * np.exp(a[0] - top) + b[1] * np.exp(b[0] - top)


def signed_logaddexp(a, b):
    high, low = np.maximum(a[1], b[1]), np.minimum(a[1], b[1])
    ratio = np.exp(low - high)
    return either(a[1] > b[1], a, b)[0], high + np.log1p(np.where(a[0] == b[0], ratio, -ratio))


def best_two(a, b):
    return np.maximum(a[0], b[0]), np.where(
        a[0] > b[0], np.maximum(a[1], b[0]), np.maximum(a[0], b[1])
    )


LAWFUL = {
    "add": (np.add, [*FLOATS, *INTEGERS, "bool", "complex64"]),
    "multiply": (np.multiply, [*FLOATS, *INTEGERS, "bool", "complex64"]),
    "minimum": (np.minimum, ["float32", "int8", "bool"]),
    "xor": (np.bitwise_xor, ["uint64", "bool"]),
    "logaddexp": (np.logaddexp, FLOATS),
    "hypot": (np.hypot, FLOATS),
    "either event": (lambda a, b: a + b - a * b, [*FLOATS, "int8"]),
    "both odds": (lambda a, b: a * b / (a * b + (1 - a) * (1 - b)), FLOATS),
    "velocities": (lambda a, b: (a + b) / (1 + a * b), FLOATS),
    "cube norm": (lambda a, b: (a**3 + b**3) ** (1 / 3), FLOATS),
    "capped sum": (lambda a, b: np.minimum(a + b, 10), ["float32", "int32"]),
    "capped at 1": (lambda a, b: np.clip(a + b, 0, 1), ["float32", "int32"]),
    "bounded product": (lambda a, b: np.maximum(a + b - 1, 0), ["float32"]),
    "angles": (lambda a, b: (a + b) % (2 * np.pi), ["float32"]),
    "modular": (lambda a, b: a * b % 101, ["int8", "int64"]),
    "parity": (lambda a, b: (a != b).astype(a.dtype), ["int32"]),
    "farthest": (lambda a, b: np.where(abs(a) > abs(b), a, b), ["float32"]),
    "packed": (lambda a, b: np.where(a >> 16 > b >> 16, a, b), ["int64"]),
    "argmax": (lambda a, b: either(a[0] > b[0], a, b), ["float16 int8", "int32 int64"]),
    "first true": (
        lambda a, b: either((a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1])), a, b),
        ["bool int32"],
    ),
    "welford": (welford, [f"{n} {x} {x}" for x in FLOATS for n in ("int32", x)]),
    "softmax": (online_softmax, [f"{x} {x}" for x in FLOATS]),
    "signed": (signed_logaddexp, ["int8 float32"]),
    "best two": (best_two, ["float32 float32"]),
    "setting": (lambda a, b: (a[0] * b[0] % a[1], a[1]), ["int64 int64"]),
}
ASSOCIATIVE, COMMUTATIVE = "not associative", "not commutative"
LAWLESS = {
    "subtract": (np.subtract, [*FLOATS, *INTEGERS, "complex64"], ASSOCIATIVE),
    "divide": (np.divide, FLOATS, ASSOCIATIVE),
    "floor_divide": (np.floor_divide, ["int32"], ASSOCIATIVE),
    "power": (np.power, ["float32"], ASSOCIATIVE),
    "distance": (lambda a, b: abs(a - b), ["float32", "int32"], ASSOCIATIVE),
    "midpoint": (lambda a, b: (a + b) / 2, FLOATS, ASSOCIATIVE),
    "squares": (lambda a, b: a + b * b, [*FLOATS, "int32"], ASSOCIATIVE),
    "count": (lambda a, b: a + (b > 0), ["int64"], ASSOCIATIVE),
    "decay": (lambda a, b: 0.99 * a + b, ["float32"], ASSOCIATIVE),
    "digits": (lambda a, b: a * 10 + b, INTEGERS, ASSOCIATIVE),
    "saturating": (lambda a, b: np.tanh(a + b), ["float32"], ASSOCIATIVE),
    "nand": (lambda a, b: ~(a & b), ["bool"], ASSOCIATIVE),
    "last": (lambda a, b: b, ["float32", "bool"], COMMUTATIVE),
    "one of two": (lambda a, b: (a[0] + b[0], a[1] - b[1]), ["float32 int32"], ASSOCIATIVE),
    "affine maps": (lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), ["f4 f4"], COMMUTATIVE),
}


@pytest.mark.parametrize("name", LAWFUL)
def test_taken(name):
    fn, cases = LAWFUL[name]
    for dtypes in cases:
        assert "= reduce" in str(trace(fn, *dtypes.split()))


@pytest.mark.parametrize("name", LAWLESS)
def test_refused(name):
    fn, cases, law = LAWLESS[name]
    for dtypes in cases:
        with pytest.raises(ew.TraceError, match=law):
            trace(fn, *dtypes.split())


def test_the_message_has_a_counterexample():
    pattern = r"fn\(fn\((\d), (\d)\), (\d)\) is (-?\d+), but fn\(\1, fn\(\2, \3\)\) is (-?\d+)"
    with pytest.raises(ew.TraceError, match=pattern) as caught:
        ew.reduce(np.arange(4), 0, lambda a, b: a - b, 0)
    a, b, c, left, right = map(int, re.search(pattern, str(caught.value)).groups())
    assert (left, right) == (a - b - c, a - (b - c))


def test_what_is_known_only_at_the_call():
    def total(x, sign, step):
        return ew.reduce(x, 0, lambda a, b: step(a, b, sign, x.shape[0]), 0)

    def traced(step):
        return ew.trace(lambda x, sign: total(x, sign, step), ew.Spec("n", int), np.int64(1))

    run = traced(lambda a, b, sign, n: (a + sign * b) % n).compile("reference")
    assert run(np.arange(6), np.int64(1)) == 3
    with pytest.raises(ew.TraceError, match="not associative"):
        traced(lambda a, b, sign, n: a - b + sign)
