"""The memory of a loop kernel. All of it is laid out while the code is built."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from edgewise.ir.dtypes import DType, i64, u8
from edgewise.lowering.native.builder import POINTER, Code, Register, type_of
from edgewise.lowering.native.nest import CACHE_LINE

FEW = 16
"""An array of up to so many elements is on the stack, from where LLVM moves it to registers."""


class Slot:
    """A variable that points at room for `size` elements. To move an array, two are exchanged."""

    def __init__(self, code: Code, pointer: Any, size: int, dtype: DType) -> None:
        self.code, self.size, self.dtype = code, size, dtype
        self._variable = code.reserve(POINTER)
        self.point_at(pointer)

    @property
    def pointer(self) -> Any:
        return self.code.llvm.load(self._variable, typ=POINTER)

    def point_at(self, pointer: Any) -> None:
        self.code.llvm.store(pointer, self._variable)

    def exchange(self, other: Slot) -> None:
        mine, theirs = self.pointer, other.pointer
        self.point_at(theirs)
        other.point_at(mine)

    def at(self, offset: int | Register) -> Any:
        """The offset counts bytes."""
        distance = type_of(i64)(offset) if isinstance(offset, int) else offset.value
        return self.code.llvm.gep(self.pointer, [distance], True, source_etype=type_of(u8))


class Storage:
    """Makes slots. Wherever one is asked for, it gets its room before any loop begins."""

    def __init__(self, code: Code, scratch: Register) -> None:
        self.code, self.scratch_bytes = code, 0
        self._scratch = Slot(code, code.pointer((scratch + (CACHE_LINE - 1)) & -CACHE_LINE), 0, u8)
        self._setup, rest = code.llvm.block, code.function.append_basic_block("run")
        code.llvm.branch(rest)
        code.llvm.position_at_end(rest)

    def slot(self, size: int, dtype: DType) -> Slot:
        code = self.code
        with code.llvm.goto_block(self._setup):
            if size <= FEW:
                return Slot(code, code.array_on_stack(size, dtype), size, dtype)
            start = max(0, self.scratch_bytes - CACHE_LINE)  # The last line is there to align.
            lines = -(-size * dtype.itemsize // CACHE_LINE)
            self.scratch_bytes = start + (lines + 1) * CACHE_LINE
            return Slot(code, self._scratch.at(start), size, dtype)

    def constant(self, array: np.ndarray) -> Slot:
        content = array.tobytes()
        with self.code.llvm.goto_block(self._setup):
            table = self.code.constant_bytes(hashlib.sha256(content).hexdigest()[:32], content)
            return Slot(self.code, table, array.size, array.dtype)
