"""Reads what users pass as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.errors import DTypeError, EdgewiseError

_UNSUPPORTED = {
    "O": "Python objects",
    "U": "strings",
    "S": "strings",
    "T": "strings",
    "M": "dates",
    "m": "durations",
    "V": "records",
}


def host_array(data: Any, name: str = "an operand") -> np.ndarray:
    """`data` as a NumPy array of a supported type, in native byte order. It may share memory."""
    if type(data) is np.ndarray and data.dtype in dtypes.ALL:
        return data
    if isinstance(data, np.ma.MaskedArray):
        raise DTypeError(f"{name} is a masked array", "fill it first, with .filled(value)")
    try:
        array = np.asarray(data)
    except EdgewiseError:
        raise
    except ValueError:
        raise DTypeError(f"{name} is ragged", "give its rows equal lengths") from None
    except (TypeError, RuntimeError) as error:
        raise DTypeError(f"{name} cannot be read: {error}", "pass a NumPy array") from None
    if array.dtype != dtypes.bf16 and array.dtype.kind in _UNSUPPORTED:
        if isinstance(data, int):
            raise DTypeError(f"{name} does not fit in 64 bits", "pass it as a float")
        what = f"holds {_UNSUPPORTED[array.dtype.kind]}"
        if array.ndim == 0 and array.dtype.kind == "O":
            what = f"is a {type(data).__name__}"
        raise DTypeError(
            f"{name} {what}, and not numbers",
            "pass numbers; what only configures a function belongs in static_argnames",
        )
    return array.astype(dtypes.as_dtype(array.dtype), copy=False)
