"""Short ways to write the records of functions that NumPy has too."""

import dataclasses
import functools

import numpy as np
from table.cases import leaves
from table.record import Record
from table.records_core import arrays, sample

import edgewise as ew

USUAL = ("float32", "float64", "int16", "bool", "float16", "complex64")
NUMERIC = ("float32", "float64", "int16", "uint8", "bfloat16", "complex128")
REALS = ("float32", "float64", "int16", "uint8", "float16")
INEXACT = ("float32", "float64", "float16", "bfloat16", "complex64", "complex128")
NUMPY_FLOATS = ("float32", "float64", "float16")
WIDE = ("float32", "float64")

VECTOR, MATRIX, CUBE = arrays((7,)), arrays((4, 5)), arrays((2, 3, 4))
PAIR = arrays((4, 5), (5,))


def with_nan(rng, dtype):
    """A matrix with some NaN in each row and column, and a last row of nothing else."""
    x = sample(rng, dtype, (5, 6))
    x[[0, 1, 1, 2, 3], [1, 2, 3, 0, 5]] = x[4] = np.nan
    return (x,)


def with_holes(call):
    """Puts NaN into a matrix inside the call, so that finite differences can move every input."""
    holes = np.eye(4, 5, 1, bool) | np.eye(4, 5, -2, bool)
    return lambda f, x: call(f, np.where(holes, np.nan, x))


def given(*values):
    return lambda rng, dtype: tuple(np.array(x).astype(dtype) for x in values)


def _for_half_precision(oracle):
    """NumPy's types with float64's values: it rounds float16 at each step, and lacks bfloat16."""

    def call(*inputs):
        dtype = inputs[0].dtype
        if dtype.name not in ("float16", "bfloat16"):
            return oracle(*inputs)

        def results(as_type):
            found = oracle(*(x.astype(as_type) if x.dtype == dtype else x for x in inputs))
            return map(np.asarray, leaves(found))

        types = [dtype if y.dtype == np.float16 else y.dtype for y in results(np.float16)]
        return [y.astype(t) for y, t in zip(results(np.float64), types, strict=True)]

    return call


def record(
    name,
    call,
    inputs,
    dtypes=USUAL,
    *,
    smooth=True,
    oracle=None,
    errors=(),
    when_empty=(),
    **fields,
):
    """`call(f, *inputs)` is traced with edgewise's `f` if it is public, and else with NumPy's."""
    theirs = functools.reduce(getattr, name.split("."), np)
    is_public = name in ew.__all__ and name != "trace"
    ours = getattr(ew, name) if is_public else theirs
    return Record(
        name if is_public else f"numpy.{name}",
        functools.partial(call, ours),
        inputs,
        _for_half_precision(oracle or functools.partial(call, theirs)),
        dtypes,
        differentiable=smooth,
        errors=[(functools.partial(bad, ours), *rest) for bad, *rest in errors],
        when_empty=[
            dataclasses.replace(d, gives=d.gives and _for_half_precision(d.gives))
            for d in when_empty
        ],
        **fields,
    )


def plain(name, inputs, dtypes=USUAL, **fields):
    """A record for a function that is called with just its inputs."""
    return record(name, lambda f, *xs: f(*xs), inputs, dtypes, **fields)
