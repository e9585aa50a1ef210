"""When two runs agree: integers exactly, floats within a tolerance, errors word for word."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import BackendError, EdgewiseError, TraceError

Arrays: TypeAlias = Sequence[np.ndarray]
Outcome: TypeAlias = Arrays | EdgewiseError
"""What a run gives: its results, or the error that it raised."""

DEFAULT_TOLERANCES = {dtypes.f16: 2e-3, dtypes.bf16: 2e-2, dtypes.f32: 1e-5, dtypes.f64: 1e-12}


def outcome(run: Callable[..., Any], *args: Any) -> Outcome:
    """A BackendError is no outcome of the program, so it passes through."""
    try:
        return [np.asarray(result) for result in run(*args)]
    except BackendError:
        raise
    except EdgewiseError as error:
        return error


def wide(x: np.ndarray) -> np.ndarray:
    return x.astype(np.complex128 if x.dtype in dtypes.COMPLEX else np.float64)


def check_magnitudes(**options: Any) -> None:
    for name, given in options.items():
        if given is not None and not (isinstance(given, Real) and 0 <= float(given) < np.inf):
            raise TraceError(f"{name} is {given!r}", "give a finite number from 0, or None")


@dataclass(frozen=True)
class Tolerance:
    """None stands for the default of each type."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        check_magnitudes(rtol=self.rtol, atol=self.atol)

    def around(self, magnitude: np.ndarray, dtype: DType) -> np.ndarray:
        """How far from a number of this magnitude another may be."""
        default = DEFAULT_TOLERANCES[dtypes.real_part(dtype)]
        rtol, atol = (default if x is None else x for x in (self.rtol, self.atol))
        return atol + rtol * np.abs(wide(magnitude))

    def apart(self, expected: np.ndarray, got: np.ndarray) -> np.ndarray:
        """Where two arrays differ. All NaNs are alike, and so are the two zeros."""
        if (expected.shape, expected.dtype) != (got.shape, got.dtype):
            return np.array(True)
        if expected.dtype not in dtypes.INEXACT:
            return np.asarray(expected != got)
        with np.errstate(all="ignore"):
            a, b = wide(expected), wide(got)
            near = np.isfinite(a) & (np.abs(a - b) <= self.around(a, expected.dtype))
            if expected.dtype in dtypes.COMPLEX:  # Their infinities have no agreed parts.
                near |= ~np.isfinite(a) & ~np.isfinite(b)
            return np.asarray(~(near | (a == b) | (np.isnan(a) & np.isnan(b))))

    def agree(self, expected: Outcome, got: Outcome) -> bool:
        if isinstance(expected, EdgewiseError) or isinstance(got, EdgewiseError):
            return type(expected) is type(got) and _words(expected) == _words(got)
        return len(expected) == len(got) and not any(
            self.apart(a, b).any() for a, b in zip(expected, got, strict=True)
        )


def _words(error: Any) -> str:
    return str(error.message)


EXACT = Tolerance(0, 0)
