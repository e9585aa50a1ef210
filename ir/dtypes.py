"""Element types. They are NumPy's own, with bfloat16 from ml_dtypes."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from edgewise.ir.context import context
from edgewise.ir.errors import DTypeError, TraceError

DType: TypeAlias = np.dtype[Any]

bool_: DType = np.dtype(np.bool_)
i8, i16, i32, i64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
f16, f32, f64 = (np.dtype(f"float{bits}") for bits in (16, 32, 64))
bf16: DType = np.dtype(ml_dtypes.bfloat16)
c64, c128 = (np.dtype(f"complex{bits}") for bits in (64, 128))

BOOL = frozenset({bool_})
SIGNED = frozenset({i8, i16, i32, i64})
UNSIGNED = frozenset({u8, u16, u32, u64})
HALF = frozenset({f16, bf16})
FLOAT = HALF | {f32, f64}
COMPLEX = frozenset({c64, c128})
INTEGER = SIGNED | UNSIGNED
INEXACT = FLOAT | COMPLEX
NUMBER = INTEGER | INEXACT
ORDERED = BOOL | INTEGER | FLOAT
ALL = ORDERED | COMPLEX

SHORT_NAMES: dict[DType, str] = {
    **{dtype: f"{dtype.kind}{8 * dtype.itemsize}" for dtype in NUMBER},
    bool_: "bool",
    bf16: "bf16",
}
BY_NAME = {name: dtype for dtype, short in SHORT_NAMES.items() for name in (short, dtype.name)}


def native(dtype: DType) -> DType:
    """The same type in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def as_dtype(spelled: Any) -> DType:
    """The supported type that a name, a Python type or a NumPy type stands for.

    Data may come in either byte order, but a traced function cannot ask for the other one.
    """
    if isinstance(spelled, str) and spelled in BY_NAME and spelled not in ("i8", "u8"):
        return BY_NAME[spelled]  # NumPy counts bytes in "i8" and "u8", and users mean NumPy's.
    try:
        dtype = np.dtype(spelled if spelled is not None else "")
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or native(dtype) not in ALL:
        raise DTypeError(
            f"{spelled if dtype is None else dtype} is not a supported element type",
            "use bool, an integer type, float16, bfloat16, float32, float64 or a complex type",
        )
    if not dtype.isnative and context.builder is not None:
        raise TraceError(
            f"a compiled function cannot make an array of {dtype.str}, whose bytes are swapped",
            f"use {dtype.name}, and view or convert the bytes outside the compiled function",
        )
    return BY_NAME[dtype.name]


def finfo(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype)


def limits(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest value of an ordered type."""
    if dtype in FLOAT:
        return -np.inf, np.inf
    if dtype == bool_:
        return False, True
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def widened(dtype: DType) -> DType:
    """The type to compute in: float32 for half precision, else the type itself."""
    return f32 if dtype in HALF else dtype


def signed_like(dtype: DType) -> DType:
    """The signed integer type of the same width."""
    return np.dtype(f"int{8 * dtype.itemsize}")


def real_part(dtype: DType) -> DType:
    return {c64: f32, c128: f64}.get(dtype, dtype)


def complex_like(dtype: DType) -> DType:
    return c128 if real_part(dtype) == f64 else c64
