"""The records of the Fourier transforms, the linear solvers and polyfit."""

import numpy as np
from table.record import Record
from table.records_core import arrays, sample

import edgewise as ew

TYPES = ("float32", "float64", "int32", "complex64", "complex128")
REAL = TYPES[:3]


def transform(name, shape, *, errors=(), **options):
    function = getattr(np.fft, name)
    return Record(
        f"numpy.fft.{name}",
        lambda x: function(x, **options),
        arrays(shape),
        dtypes=REAL if name.startswith("rfft") else TYPES,
        differentiable=shape[-1] < 50,
        static_axes=[(0, axis) for axis in range(name[-1] not in "2n", len(shape))],
        errors=errors,
        tolerance=10,
    )


def needing_swaps(*shapes):
    """Well-conditioned matrices whose largest elements are off the diagonal."""

    def inputs(rng, dtype):
        a, *others = arrays(*shapes, low=-1, high=1)(rng, dtype)
        return a + np.roll(9 * np.eye(a.shape[-1], dtype=dtype), 1, 0), *others

    return inputs


def positive_definite(rng, dtype):
    """The upper triangle is not the mirror of the lower, to show which of them is read."""
    return (sample(rng, dtype, (2, 4, 4), -1, 1) + 12 * np.eye(4, dtype=dtype),)


def linalg(name, inputs, *errors, **options):
    function = getattr(np.linalg, name)
    return Record(
        f"numpy.linalg.{name}",
        lambda *xs: function(*xs, **options),
        inputs,
        dtypes=TYPES,
        differentiable=True,
        errors=errors,
        tolerance=4,
    )


RECORDS = [
    transform("fft", (2, 6), errors=[(lambda x: np.fft.fft(x, 0), ew.ShapeError, "0 points")]),
    transform("fft", (2, 360), norm="ortho"),
    transform("fft", (2, 67), n=134),
    transform("ifft", (2, 131), norm="forward"),
    transform("ifft", (2, 5), n=4),
    transform("rfft", (2, 7), errors=[(lambda x: np.fft.rfft(x * 1j), ew.DTypeError, "not take")]),
    transform("irfft", (2, 5)),
    transform("irfft", (2, 5), n=7, norm="ortho"),
    *(transform(f"{name}2", (2, 3, 4)) for name in ("fft", "ifft", "rfft", "irfft")),
    *(transform(f"{name}n", (2, 3, 4), s=(5, 3), axes=(2, 0)) for name in ("fft", "irfft")),
    *(transform(f"{name}n", (2, 3, 4)) for name in ("ifft", "rfft")),
    Record("numpy.fft.fftshift", np.fft.fftshift, arrays((3, 4)), differentiable=True),
    Record("numpy.fft.ifftshift", lambda x: np.fft.ifftshift(x, 0), arrays((3, 4))),
    linalg(
        "solve",
        needing_swaps((2, 4, 4), (4,)),
        (lambda a, b: np.linalg.solve(a * 0, b), ew.NumericsError, "singular"),
        (lambda a, b: np.linalg.solve(a, b[1:]), ew.ShapeError, "cannot pair"),
    ),
    linalg("solve", needing_swaps((4, 4), (2, 4, 3))),
    linalg(
        "inv",
        needing_swaps((2, 3, 3)),
        (lambda a: np.linalg.inv(a[:, 1:]), ew.ShapeError, "square"),
    ),
    linalg("det", needing_swaps((2, 4, 4))),
    linalg("det", lambda rng, dtype: (np.ones((0, 0), dtype),)),
    linalg("slogdet", needing_swaps((2, 4, 4))),
    Record(
        "numpy.linalg.slogdet",
        np.linalg.slogdet,
        lambda rng, dtype: (np.array([[0, 1, 2], [0, 2, 1], [0, 4, 4]], dtype),),
    ),
    linalg(
        "cholesky",
        positive_definite,
        (lambda a: np.linalg.cholesky(-a), ew.NumericsError, "not positive definite"),
    ),
    linalg("cholesky", positive_definite, upper=True),
    Record(
        "numpy.polyfit",
        lambda x, y, w: (np.polyfit(x, y[:, 0], 1), np.polyfit(x, y, 3, w=w)),
        arrays((9,), (9, 2), (9,)),
        dtypes=("float64", "float32", "int64"),
        differentiable=True,
        errors=[(lambda x, y, w: np.polyfit(x * 0 + 2, y, 1), ew.NumericsError, "too few")],
        tolerance=100,
    ),
]
