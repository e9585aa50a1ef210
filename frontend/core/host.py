"""Reads what users pass as arrays."""

import datetime
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.tensors import is_tensor, numpy_view, refuse_tracked
from edgewise.ir import dtypes
from edgewise.ir.errors import DTypeError, EdgewiseError, ShapeError, TraceError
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
    watching.observer.read(data)
    if type(data) is np.ndarray and data.dtype in dtypes.ALL:
        return _with_plain_bools(data)
    if is_tensor(data):
        refuse_tracked(data, name)
        return _with_plain_bools(numpy_view(data, name))
    for part in parts_of(data):
        refuse_masked(part, name)
    refuse_jax_tracer(data, name)
    if _is_mixed_table(data):  # pandas would make a Python object of each element.
        return np.column_stack(
            [host_array(x, f"column {key} of {name}") for key, x in data.items()]
        )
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
    return _with_plain_bools(array.astype(dtypes.as_dtype(dtypes.native(array.dtype)), copy=False))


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


def parts_of(data: Any, depth: int = 0) -> Iterator[Any]:
    """What nested lists hold, less the rows of nothing but Python's numbers."""
    if not isinstance(data, list | tuple):
        yield data
    elif depth == MAX_RANK:
        raise ShapeError(f"this list holds itself, or has over {MAX_RANK} axes", "flatten it")
    elif not _PLAIN.issuperset(map(type, data)):
        for item in data:
            yield from parts_of(item, depth + 1)


def refuse_masked(data: Any, name: str) -> None:
    """NumPy would drop a mask without a word, and pandas would turn integers into floats."""
    if isinstance(data, np.ma.MaskedArray):
        raise DTypeError(f"{name} is a masked array", "fill it first, with .filled(value)")
    pandas, dtype = if_imported("pandas"), getattr(data, "dtype", None)
    if pandas and getattr(dtype, "na_value", None) is pandas.NA and data.isna().any():
        raise DTypeError(f"{name} has missing values", "fill them first, with .fillna(value)")


def _is_mixed_table(data: Any) -> bool:
    if not (pandas := if_imported("pandas")) or not isinstance(data, pandas.DataFrame):
        return False
    kinds = set(data.dtypes)
    return len(kinds) > 1 or not kinds <= dtypes.ALL


def _not_numbers(array: np.ndarray, name: str) -> DTypeError:
    what = f"holds {_UNSUPPORTED.get(array.dtype.kind, 'records')}"
    if array.dtype.kind == "O":
        if any(isinstance(x, int) and not -(2**63) <= x < 2**64 for x in array.flat):
            return DTypeError(f"{name} has an integer of over 64 bits", "pass it as a float")
        what = f"holds {_objects(array)}" if array.ndim else f"is a {type(array.item()).__name__}"
    hint = "pass numbers"
    if name.startswith("argument") and not array.ndim:
        hint += "; what only configures a function belongs in static_argnames or in a closure"
        hint += ", and a class that holds arrays needs edgewise.tree.register"
    return DTypeError(f"{name} {what}, and not numbers", hint)


def _objects(array: np.ndarray) -> str:
    """pandas keeps strings, and dates with a time zone, as objects."""
    odd = next((x for x in array.flat if not isinstance(x, numbers.Number)), 0)
    if isinstance(odd, str | bytes):
        return "strings"
    return "dates" if isinstance(odd, datetime.date) else "Python objects"
