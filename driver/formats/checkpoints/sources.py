"""An array that is about to be saved, and is brought to the host only when its turn comes."""

import math
from typing import Any

import numpy as np

from edgewise.driver.arguments import read_argument
from edgewise.driver.array import DeviceArray, is_jax_array, whole_on_host
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.host import host_array
from edgewise.ir import dtypes
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import within_limits


class Source:
    """`dtype` and `shape` are the entry's. safetensors has no complex128, so it holds pairs."""

    def __init__(self, leaf: Any, path: str) -> None:
        leaf = read_argument(leaf, path) if isinstance(leaf, Array) or is_jax_array(leaf) else leaf
        self._leaf, self._name = leaf, f"entry {path}"
        sharding = leaf.sharding if isinstance(leaf, DeviceArray) else None
        self.spans_processes = sharding is not None and not sharding.is_fully_addressable
        if not isinstance(leaf, DeviceArray):
            leaf = host_array(leaf, self._name)  # It may be a copy, and so is not kept.
        elif sharding is None and leaf.device.startswith("cpu"):
            self._leaf = host_array(leaf)  # A view is free, and outlives a donation.
        self._type = within_limits(f"saving {path}", leaf.shape), leaf.dtype
        self.is_complex = leaf.dtype in dtypes.COMPLEX
        self.dtype = dtypes.real_part(leaf.dtype)
        self.shape: tuple[int, ...] = (*leaf.shape, 2) if self.is_complex else leaf.shape
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> np.ndarray:
        array = host_array(whole_on_host(self._leaf), self._name)
        if (array.shape, array.dtype) != self._type:
            message = f"{self._name} changed its shape or type while it was being saved"
            raise ShapeError(message, "save a copy of it")
        return array
