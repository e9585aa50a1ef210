"""`from_dlpack`: arrays of other libraries, shared where that is safe."""

from contextlib import suppress
from typing import Any

import numpy as np

from edgewise.driver.array import ExchangeError, asarray, is_jax_array
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.host import refuse_masked
from edgewise.frontend.core.tensors import is_tensor, numpy_view, plain_tensor, refuse_tracked
from edgewise.ir.errors import DTypeError
from edgewise.runtime import forks

_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An Array of any object with `__dlpack__`.

    JAX's arrays cannot change, so they are shared. Others can, so they are copied, unless `copy`
    is False: then they are shared or refused, and you must not write to them any more. The
    Array is on the device that `x` is on, unless `device` names another.
    """
    if not hasattr(x, "__dlpack__"):
        raise DTypeError(f"a {type(x).__name__} does not support DLPack", "use asarray")
    refuse_masked(x, "x")
    if isinstance(x, Array) or is_jax_array(x):
        return asarray(x, device=device, copy=copy)
    if is_tensor(x):
        x = _exportable(x, copy)
    view = _numpy_view(x)
    if view is not None and copy is not False:
        return asarray(view, device=device or "cpu")
    if view is not None and not view.flags.c_contiguous:
        raise _refusal(x, copy, "it is not contiguous")
    if forks.lost_xla:
        raise forks.refusal()

    import jax.dlpack

    try:
        with jax.enable_x64(True):
            taken = jax.dlpack.from_dlpack(x, copy=False if copy is False else None)
    except _REFUSALS as error:
        raise _refusal(x, copy, str(error).partition("\n")[0]) from None
    array: Any = asarray(taken, device=device, copy=copy is not False)
    return array.block_until_ready()  # The copy has to be over before the owner can write again.


def _exportable(tensor: Any, copy: bool | None) -> Any:
    """DLPack has no word for a conjugate view, and XLA takes no gaps between elements."""
    refuse_tracked(tensor, "x")
    if copy is False and (tensor.is_conj() or tensor.is_neg()):
        raise _refusal(tensor, copy, "it is a conjugate or negative view")
    tensor = plain_tensor(tensor, "x")
    return tensor if tensor.is_cpu or copy is False else tensor.contiguous()


def _numpy_view(x: Any) -> np.ndarray | None:
    if is_tensor(x):
        return numpy_view(x, "x") if x.is_cpu else None
    with suppress(*_REFUSALS):  # NumPy has no bfloat16 here, and cannot read a GPU.
        return np.from_dlpack(x)
    return x if isinstance(x, np.ndarray) else None  # Nor does DLPack take all of NumPy's arrays.


def _refusal(x: Any, copy: bool | None, why: str) -> ExchangeError:
    if copy is False:
        hint = "only memory in C order that starts at a multiple of 64 bytes can be shared"
        return ExchangeError(f"cannot take this {type(x).__name__} without a copy: {why}", hint)
    return ExchangeError(f"cannot take this {type(x).__name__}: {why}", "pass a NumPy array")
