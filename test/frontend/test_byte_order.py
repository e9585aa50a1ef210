"""An array in the other byte order has its values traced. What would show its bytes is refused."""

import numpy as np
import pytest

import edgewise as ew

SWAPPED = np.dtype(np.uint16).newbyteorder()
BYTES, TABLE = np.uint8([0, 1, 0, 2]), np.array([1, 2], SWAPPED)


@pytest.mark.parametrize(
    "function, x",
    [
        (lambda x: x.view(SWAPPED), BYTES),
        (lambda x: x.view(dtype=SWAPPED.str), BYTES),
        (lambda x: x.view(x.dtype.newbyteorder()), np.uint16([1, 2])),
        (lambda x: x.astype(SWAPPED), BYTES),
        (lambda x: np.asarray(x, SWAPPED).view(np.uint8), BYTES),
        (lambda x: x.view(np.uint8), TABLE),
        (lambda x: x[::-1].copy().view(np.int16), TABLE),
        (lambda i: TABLE[i].view(np.uint8), np.array([1, 0])),
    ],
)
def test_what_would_show_the_bytes_is_refused(jit, function, x):
    with pytest.raises(ew.TraceError, match="swapped"):
        jit(function)(x)


def test_an_earlier_native_call_does_not_answer_for_a_swapped_one(jit):
    as_bytes = jit(lambda x: x.view(np.uint8))
    assert as_bytes(np.uint16([1, 2])).tolist() == np.uint16([1, 2]).view(np.uint8).tolist()
    with pytest.raises(ew.TraceError, match="swapped"):
        as_bytes(TABLE)


def test_values_are_taken(jit):
    shifted = jit(lambda x, i: x.view() + TABLE[i])
    assert shifted(TABLE, 1).tolist() == [3, 4]
    assert ew.asarray(TABLE).tolist() == [1, 2]
    assert jit(lambda x: x + BYTES.view(">u2"))(np.zeros(2)).tolist() == [1, 2]


def test_a_view_outside_a_trace_is_refused_too():
    with pytest.raises(ew.TraceError, match="swapped"):
        ew.asarray(BYTES).view(SWAPPED)
