"""Tensors as edgewise's arguments, and its results as tensors. Memory is shared where it can be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from edgewise.driver.arguments import strides_of
from edgewise.driver.array import DeviceArray
from edgewise.driver.compiled import EXECUTABLES_PER_FUNCTION
from edgewise.driver.dlpack import from_dlpack
from edgewise.frontend.core.tensors import numpy_view, plain_tensor
from edgewise.ir import dtypes
from edgewise.runtime.cache import bounded_cache


def as_argument(tensor: torch.Tensor, name: str) -> Any:
    """Off the CPU it is a copy: PyTorch may write to its own while XLA's stream still reads."""
    return numpy_view(tensor, name) if tensor.is_cpu else from_dlpack(plain_tensor(tensor, name))


class SteadyStrides:
    """Keeps strides that change from call to call from being compiled for each time.

    Those of `logits[:, -1]` grow with the sequence. So an argument is read where it lies only with
    the strides that it first had, and is packed otherwise.
    """

    def __init__(self) -> None:
        self._first = bounded_cache(EXECUTABLES_PER_FUNCTION)

    def __call__(self, arguments: Mapping[int, Any]) -> dict[int, Any]:
        return {
            i: x.ravel().reshape(x.shape) if self._packs(i, arguments) else x
            for i, x in arguments.items()
        }

    def _packs(self, position: int, arguments: Mapping[int, Any]) -> bool:
        x = arguments[position]
        if not (strides := strides_of(x)):
            return False
        if x.flags.c_contiguous:  # That takes no copy, and resets the stride of an axis of size 1.
            return True
        if self._first((position, x.shape, x.dtype), lambda: strides) == strides:
            return False
        # `jit` must see an overlap, to refuse a write into it.
        others = (y for i, y in arguments.items() if i != position and type(y) is np.ndarray)
        return not any(np.may_share_memory(x, y) for y in others)


def as_tensor(x: Any, device: torch.device) -> torch.Tensor:
    """For a result that nothing else refers to, whose memory the tensor takes over."""
    if isinstance(x, DeviceArray) and x.sharding is None:
        if not x.device.startswith("cpu"):
            return torch.from_dlpack(x).to(device)
        x = x._into_numpy()
    array = np.array(x) if isinstance(x, DeviceArray) else np.asarray(x)
    if array.dtype == dtypes.bf16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(device)
    return torch.from_numpy(array).to(device)


def finish_write(tensor: torch.Tensor, argument: Any) -> None:
    """The function has written into the `argument` that stood for this tensor."""
    if type(argument) is np.ndarray and argument.ctypes.data == tensor.data_ptr():
        torch.autograd.graph.increment_version(tensor)
    else:
        tensor.copy_(as_tensor(argument, tensor.device))
