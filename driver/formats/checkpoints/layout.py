"""What the reader and the writer of a checkpoint agree on."""

import zlib

import ml_dtypes
import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.dtypes import DType

FORMAT_VERSIONS = "1", "2"
"""2 adds dataclasses and unsaved values. A file without those is written as 1."""
VERSION_KEY, TREE_KEY, SUMS_KEY = "edgewise.format", "edgewise.tree", "edgewise.crc32"
LONGEST_HEADER = 100_000_000  # safetensors reads no more.

CODES = {dtype: dtypes.SHORT_NAMES[dtype].upper() for dtype in dtypes.ORDERED | {dtypes.c64}}
FLOAT8: dict[str, DType] = {
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
}
BY_CODE = {code: dtype for dtype, code in CODES.items()} | FLOAT8


def checksum_of_heading(name: str, dtype: DType, shape: tuple[int, ...]) -> int:
    """An entry's checksum goes on from this, over its bytes."""
    return zlib.crc32(f"{name} {dtype.name} {list(shape)}".encode())
