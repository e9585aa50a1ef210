"""Without JAX's 64-bit types, values cross in 32 bits. No integer may wrap around on the way."""

from typing import Any

import jax
import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, inline
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function
from edgewise.ir.errors import DTypeError
from edgewise.passes.ranges import range_of, result_ranges


def narrowed(dtype: dtypes.DType) -> dtypes.DType:
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def _can_wrap(dtype: dtypes.DType) -> bool:
    return dtype in dtypes.INTEGER and narrowed(dtype) != dtype


def check_argument(x: Any, name: str) -> None:
    """x is a Python integer or an array on the host."""
    dtype = dtypes.i64 if isinstance(x, int) else x.dtype
    if not _can_wrap(dtype) or not np.size(x):
        return
    low, high = dtypes.limits(narrowed(dtype))
    for end in (np.min(x), np.max(x)):
        if not low <= end <= high:
            raise DTypeError(
                f"argument {name} holds {end}, which does not fit {narrowed(dtype)}",
                "enable JAX's 64-bit types, or name a Python integer in static_argnames",
            )


def with_narrow_results(function: Function) -> Function:
    """Nothing can raise at the call, so it must show beforehand that each integer fits."""
    if all(narrowed(x.dtype) == x.dtype for x in function.results):
        return function
    if any(_can_wrap(x.dtype) for x in function.results):
        for x, found in zip(function.results, result_ranges(inline_calls(function)), strict=True):
            fitted = narrowed(x.dtype)
            if _can_wrap(x.dtype) and x.type.size and not found.within(range_of(fitted)):
                raise DTypeError(
                    f"this result is {x.type}, and may not fit the {fitted} that JAX would get",
                    f"enable JAX's 64-bit types; or convert it with astype(np.{fitted}), which "
                    "wraps around, or with saturate_cast",
                    x.op.location if x.op else None,
                )
    with Builder() as builder:
        results = inline(function, builder.params_like(function))
        return builder.finish([ops.cast(x, narrowed(x.dtype)) for x in results], function.name)
