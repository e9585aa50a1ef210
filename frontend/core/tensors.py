"""Reads PyTorch's tensors. Whoever has one has imported torch, so this never does."""

from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.errors import DTypeError, TraceError
from edgewise.ir.imports import if_imported

_DTYPES = {f"torch.{dtype}": dtype for dtype in dtypes.ALL}


def is_tensor(x: Any) -> bool:
    return (torch := if_imported("torch")) is not None and isinstance(x, torch.Tensor)


def is_tracked(tensor: Any) -> bool:
    """Whether autograd records what is done with it."""
    return bool(tensor.requires_grad and if_imported("torch").is_grad_enabled())


def refuse_tracked(tensor: Any, name: str) -> None:
    if is_tracked(tensor):
        raise TraceError(
            f"{name} is a tensor that requires grad, and would lose its gradient here",
            "pass it as an argument to a function that edgewise.to_torch wraps, or detach it",
        )


def plain_tensor(tensor: Any, name: str) -> Any:
    """Without its history, and with its elements as they read. Only a conjugate view is copied."""
    if kind := _special_kind(tensor):
        raise DTypeError(f"{name} is {kind}", "pass a dense tensor that holds its elements")
    if str(tensor.dtype) not in _DTYPES:
        raise DTypeError(
            f"{name} is of type {tensor.dtype}, which edgewise does not have",
            "convert it first, as with .float()",
        )
    if transform := _transform_of(tensor):
        raise TraceError(
            f"{name} is under {transform}, which edgewise cannot follow",
            "call it outside that; edgewise's own vmap, grad and jvp work inside edgewise.to_torch",
        )
    return tensor.detach().resolve_conj().resolve_neg()


def _transform_of(tensor: Any) -> str | None:
    torch = if_imported("torch")
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "torch.func"
    if torch._C._functorch.is_legacy_batchedtensor(tensor):
        return "PyTorch's batched gradients"
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        return "PyTorch's forward mode"
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):
        return "a trace of torch.fx"
    return "torch.jit.trace" if torch.jit.is_tracing() else None


def _special_kind(tensor: Any) -> str | None:
    if tensor.is_nested:
        return "a nested tensor"
    if tensor.is_quantized:
        return "a quantized tensor"
    if tensor.is_meta:
        return "a meta tensor"
    return None if str(tensor.layout) == "torch.strided" else f"a {tensor.layout} tensor"


def numpy_view(tensor: Any, name: str) -> np.ndarray:
    """The memory of a tensor on the CPU, with its strides."""
    tensor = plain_tensor(tensor, name)
    if not tensor.is_cpu:
        raise DTypeError(
            f"{name} is a tensor on {tensor.device}",
            "wrap the function in edgewise.to_torch, or use edgewise.from_dlpack",
        )
    try:
        if (dtype := _DTYPES[str(tensor.dtype)]) == dtypes.bf16:  # PyTorch knows no ml_dtypes.
            tensor = tensor.view(if_imported("torch").int16)
        return np.asarray(tensor.numpy()).view(dtype)
    except (RuntimeError, TypeError) as error:
        raise DTypeError(f"{name} cannot be read: {error}", "pass a plain tensor") from None
