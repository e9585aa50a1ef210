"""`from_dlpack`: arrays of other libraries, shared where that is safe."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from edgewise._array import asarray, is_jax_array
from edgewise.frontend.array import Array
from edgewise.ir.errors import BackendError, DTypeError

_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)


class ExchangeError(BackendError, BufferError):
    """What the standard wants to be a BufferError: data that DLPack cannot hand over."""


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An Array of any object with `__dlpack__`.

    JAX's arrays cannot change, so they are shared. Others can, so they are copied, unless `copy`
    is False: then they are shared or refused, and you must not write to them any more.
    """
    if not hasattr(x, "__dlpack__"):
        raise DTypeError(f"a {type(x).__name__} does not support DLPack", "use asarray")
    if not isinstance(x, Array) and not is_jax_array(x):
        if copy is not False:
            with suppress(*_REFUSALS):  # NumPy has no bfloat16, and cannot read a GPU.
                x = np.from_dlpack(x)
            if isinstance(x, np.ndarray):
                return asarray(x, device=device)
        x, copy = _through_jaxlib(x, copy), copy is not False
    return asarray(x, device=device, copy=copy)


def _through_jaxlib(x: Any, copy: bool | None) -> Any:
    import jax.dlpack

    try:
        with jax.enable_x64(True):
            return jax.dlpack.from_dlpack(x, copy=False if copy is False else None)
    except _REFUSALS as error:
        how = " without a copy" if copy is False else ""
        raise ExchangeError(
            f"cannot take this {type(x).__name__}{how}: {str(error).splitlines()[0]}",
            "only contiguous memory that starts at a multiple of 64 bytes can be shared",
        ) from None
