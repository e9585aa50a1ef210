"""Runs one function in NumPy and in edgewise, and compares values and types."""

import copy

import numpy as np

import edgewise as ew

TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "complex64": 2e-5}


def flat(result):
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in flat(item)]
    return [np.asarray(result)]


def assert_agrees(fn, *args, backend=None):
    """The tolerance is that of the narrowest float among the arguments and the result."""
    got = flat(ew.jit(fn, backend=backend)(*args))
    expected = flat(fn(*copy.deepcopy(args)))
    for a, b in zip(got, expected, strict=True):
        if b.dtype.kind in "fc":
            tolerance = max(TOLERANCES.get(x.dtype.name, 1e-10) for x in (b, *flat(args)))
            np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)
