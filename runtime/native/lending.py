"""Passes a NumPy array to kernels by its address."""

from collections.abc import Callable

import numpy as np

from edgewise.runtime import memory
from edgewise.runtime.executable import Buffer


class Address:
    """A buffer that holds an array's address, and keeps the array alive.

    XLA holds the buffer until the call has ended. So an interrupt, wherever it strikes, cannot free
    an array that a kernel is still reading.
    """

    def __init__(self, share: Callable[[np.ndarray], Buffer]) -> None:
        block = memory.aligned_block(8)
        self._kept: list[object] = [block, None]
        self._word = block.view(np.uint64).data
        shared = memory.at_address(block.ctypes.data, 8, self._kept).view(np.uint64)
        self.buffer = share(shared.reshape(()))
        if self.buffer.unsafe_buffer_pointer() != block.ctypes.data:
            raise RuntimeError("jaxlib copied an array that it was asked to share")

    def point_at(self, array: np.ndarray) -> Buffer:
        self._kept[1] = array
        self._word[0] = array.ctypes.data
        return self.buffer

    def release(self) -> None:
        """Only once the call has ended."""
        self._kept[1] = None
