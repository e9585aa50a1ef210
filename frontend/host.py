"""Reads what users pass as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.errors import DTypeError, EdgewiseError, TraceError
from edgewise.ir.imports import if_imported
from edgewise.ir.types import MAX_RANK

_PLAIN = frozenset({bool, int, float, complex})
_UNSUPPORTED = {
    "O": "Python objects",
    "U": "strings",
    "S": "strings",
    "T": "strings",
    "M": "dates",
    "m": "durations",
}


def host_array(data: Any, name: str = "an operand") -> np.ndarray:
    """`data` as a NumPy array of a supported type, in native byte order. It may share memory."""
    if type(data) is np.ndarray and data.dtype in dtypes.ALL:
        return _with_plain_bools(data)
    if _is_masked(data):
        raise DTypeError(f"{name} is a masked array", "fill it first, with .filled(value)")
    refuse_jax_tracer(data, name)
    try:
        only_dlpack = hasattr(data, "__dlpack__") and not hasattr(data, "__array__")
        array = np.from_dlpack(data) if only_dlpack else np.asarray(data)
    except EdgewiseError:
        raise
    except ValueError:
        raise DTypeError(f"{name} is ragged", "give its rows equal lengths") from None
    except (TypeError, RuntimeError, BufferError) as error:
        hint = "pass a NumPy array, or what edgewise.from_dlpack makes of it"
        raise DTypeError(f"{name} cannot be read: {error}", hint) from None
    if array.dtype.kind in _UNSUPPORTED or array.dtype.names:
        raise _not_numbers(array, name)
    return _with_plain_bools(array.astype(dtypes.as_dtype(array.dtype), copy=False))


def _with_plain_bools(array: np.ndarray) -> np.ndarray:
    """NumPy takes any byte but 0 for True, as in `mask.view(bool)`. Backends know only 1."""
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        return np.asarray(array.view(np.uint8) != 0)
    return array


def refuse_jax_tracer(data: Any, name: str) -> None:
    if (jax := if_imported("jax")) and isinstance(data, jax.core.Tracer):
        raise TraceError(
            f"{name} is being traced by JAX, and has no data",
            "wrap the function in edgewise.to_jax, and pass JAX's values to it as arguments",
        )


def _is_masked(data: Any, depth: int = MAX_RANK) -> bool:
    """NumPy would drop the mask of an array in a list without a word."""
    if not isinstance(data, list | tuple):
        return isinstance(data, np.ma.MaskedArray)
    if depth == 0 or _PLAIN.issuperset(map(type, data)):
        return False
    return any(_is_masked(item, depth - 1) for item in data)


def _not_numbers(array: np.ndarray, name: str) -> DTypeError:
    what = f"holds {_UNSUPPORTED.get(array.dtype.kind, 'records')}"
    if array.dtype.kind == "O":
        if any(isinstance(x, int) and not -(2**63) <= x < 2**64 for x in array.flat):
            return DTypeError(f"{name} has an integer of over 64 bits", "pass it as a float")
        what = what if array.ndim else f"is a {type(array.item()).__name__}"
    return DTypeError(
        f"{name} {what}, and not numbers",
        "pass numbers; what only configures a function belongs in static_argnames",
    )
