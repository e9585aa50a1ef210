"""A slope behind a selection does not reach the gradient, even where it is infinite or NaN."""

import numpy as np
import pytest
from oracles import assert_same

import edgewise as ew

X = np.float32([0, -1, 4])


def through_two_gates(x):
    root = np.sqrt(x)
    return np.where(x > 0, root, 0) + np.where(x > 1, root, 0)


GATED = {
    "where": (lambda x: np.where(x > 0, np.log(x), 0), [0, 0, 0.25]),
    "its other side": (lambda x: np.where(x <= 0, x, np.sqrt(x)), [1, 1, 0.25]),
    "a chain": (lambda x: np.where(x > 0, 2 * np.sqrt(x) * x + 1 / x, 0), [0, 0, 5.9375]),
    "nested": (lambda x: np.where(x > -1, np.where(x != 0, np.sqrt(x), 0), 0), [0, 0, 0.25]),
    "two gates": (through_two_gates, [0, 0, 0.5]),
    "broadcast": (lambda x: np.where(np.stack([x, x]) > 0, np.sqrt(x), 0), [0, 0, 0.5]),
    "reversed": (lambda x: np.where(x[::-1] > 0, np.sqrt(x)[::-1], 0), [0, 0, 0.25]),
    "cast": (lambda x: np.where(x > 0, np.sqrt(x.astype("float16")), 0), [0, 0, 0.25]),
    "a mask": (lambda x: np.sqrt(x)[x > 0].sum(), [0, 0, 0.25]),
    "where=": (lambda x: np.sum(np.sqrt(x), where=x > 0), [0, 0, 0.25]),
    "nansum": (lambda x: np.nansum(np.sqrt(x - 3)), [0, 0, 0.5]),
    "maximum": (lambda x: np.maximum(np.sqrt(abs(x)), 1.5), [0, 0, 0.25]),
    "clip": (lambda x: np.clip(np.log(abs(x)), 0.5, 9), [0, 0, 0.25]),
    "max": (lambda x: np.log(abs(x)).max(), [0, 0, 0.25]),
    "a slice": (lambda x: np.log(x)[2:], [0, 0, 0.25]),
    "an index": (lambda x: np.log(x)[np.array([2, 2])], [0, 0, 0.5]),
}


def test_a_closed_gate_stops_an_infinite_slope(on_target):
    def gradients(x):
        return [ew.grad(lambda x, fn=fn: fn(x).sum())(x) for fn, _ in GATED.values()]

    for (name, (_, want)), got in zip(GATED.items(), on_target(gradients)(X), strict=True):
        assert_same(got + 0, np.float32(want), name)


def test_an_open_gate_passes_it(on_reference):
    both = ew.grad(lambda x: (np.where(x > 0, root := np.sqrt(x), 0) + root).sum())
    assert both(np.float32([0, 4])).tolist() == [np.inf, 0.5]


def test_a_masked_row_does_not_spoil_the_others(on_reference):
    def loss(x):
        top = x.max(1)
        return np.where(top > -np.inf, np.log(np.exp(x - top[:, None]).sum(1)) + top, 0).sum()

    gradient = ew.grad(loss)(np.float32([[-np.inf, -np.inf], [1, 1]]))
    assert gradient.tolist() == [[0, 0], [0.5, 0.5]]


def test_second_derivatives(on_reference):
    def second(fn, x):
        return ew.grad(lambda x: ew.grad(lambda x: fn(x).sum())(x).sum())(x)

    assert second(lambda x: np.where(x > 0, np.log(x), 0), X).tolist() == [0, 0, -1 / 16]
    # The cotangent of `sin` is 0 here, and not by a selection.
    curved = second(lambda x: np.where(x < 1, np.sin(x) ** 2, 0), np.float32([0]))
    assert curved.tolist() == pytest.approx([2])
