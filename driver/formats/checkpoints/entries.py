"""An array in a safetensors file, which is read only when it is asked for."""

import dataclasses
import math
import zlib
from typing import BinaryIO

import numpy as np

from edgewise.driver.formats.checkpoints import layout
from edgewise.driver.formats.files import reading
from edgewise.ir import dtypes
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import ParseError, ShapeError
from edgewise.ir.ops.rules import within_limits


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """`code` and `stored_shape` are what the header says. `dtype` and `shape` are what is read."""

    file: BinaryIO
    name: str
    code: str
    stored_shape: tuple[int, ...]
    offset: int
    checksum: str | None = None
    read_as: DType | None = None
    """The complex type that its pairs of floats stand for, or the one that float8 is widened to."""

    @property
    def dtype(self) -> DType:
        return layout.BY_CODE[self.code] if self.read_as is None else self.read_as

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored_shape[:-1] if self.read_as in dtypes.COMPLEX else self.stored_shape

    def as_complex(self) -> "Entry | None":
        """None unless it holds pairs of floats."""
        if self.code not in ("F32", "F64") or self.stored_shape[-1:] != (2,):
            return None
        return dataclasses.replace(self, read_as=dtypes.complex_like(self.dtype))

    def widened(self, dtype: DType) -> "Entry":
        """As `dtype`, if it is float8 and `dtype` has all its values. Otherwise as it is."""
        if self.code not in layout.FLOAT8 or dtype not in dtypes.FLOAT:
            return self
        # Every float type has the digits, and only float16 can lack the range.
        is_exact = dtypes.finfo(dtype).maxexp >= dtypes.finfo(layout.FLOAT8[self.code]).maxexp
        return dataclasses.replace(self, read_as=dtype) if is_exact else self

    def check_readable(self) -> None:
        if self.code not in layout.BY_CODE:
            raise ParseError(
                f"{self.file.name}: cannot read entry {self.name:.80}, "
                f"of type {self.code} and shape {list(self.stored_shape)!s:.80}",
                "leave it out with `names`, or convert it with the tool that wrote it",
            )
        try:  # An empty array takes no room in a file, whatever its other sizes are.
            within_limits("load", self.shape)
        except ShapeError as error:
            message = f"{self.file.name}: entry {self.name:.80}: {error.message:.400}"
            raise ParseError(message, error.hint) from None

    def read(self) -> np.ndarray:
        stored = layout.BY_CODE[self.code]
        data = np.empty(math.prod(self.stored_shape) * stored.itemsize, np.uint8)
        with reading(self.file.name):
            self.file.seek(self.offset)
            count = self.file.readinto(data.data)  # type: ignore[attr-defined]
        if count != data.size:
            message = f"{self.file.name} was cut short while entry {self.name:.80} was being read"
            raise ParseError(message, "load it again, when nothing is writing to it")
        if self.checksum is not None:
            heading = layout.checksum_of_heading(self.name, stored, self.stored_shape)
            verify(self.file.name, self.name, zlib.crc32(data.data, heading), self.checksum)
        if self.code not in layout.FLOAT8:
            return data.view(self.dtype).reshape(self.shape)
        with np.errstate(invalid="ignore"):  # Some of the NaNs are signalling ones.
            return data.view(stored).astype(self.dtype).reshape(self.shape)


def verify(path: str, name: str, found: int, stored: str) -> None:
    if f"{found:08x}" != stored:
        raise damaged(path, f"entry {name:.80} does not match its checksum")


def damaged(path: str, fault: str) -> ParseError:
    return ParseError(
        f"{path} is damaged: {fault}",
        f"restore it from a copy; if you changed it, drop its metadata key {layout.SUMS_KEY}",
    )
