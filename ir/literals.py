"""Constants as text: numbers where they read back to the same bits, and else base64."""

import base64
import math
from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.dtypes import DType
from edgewise.ir.types import TensorType

_MOST_NUMBERS = 64


def format_literal(value: np.ndarray) -> str:
    if 0 < value.size <= _MOST_NUMBERS and value.dtype not in dtypes.COMPLEX:
        words = [_format_number(number) for number in value.flat]
        if read_numbers(words, value.dtype).tobytes() == value.tobytes():
            return str(np.reshape(words, value.shape).tolist()).replace("'", "")
    return '"' + base64.b64encode(value.tobytes()).decode() + '"'


def _format_number(number: Any) -> str:
    if number.dtype not in dtypes.FLOAT:
        return str(number).lower()
    if math.isnan(number):
        return "-nan" if np.signbit(number) else "nan"
    return repr(float(str(number)))


def read_numbers(words: Any, dtype: DType) -> np.ndarray:
    """The array that a word, or nested lists of words, spell. Raises ValueError."""

    def read(word: Any) -> Any:
        if isinstance(word, list):
            return [read(item) for item in word]
        if dtype == dtypes.bool_:
            return bool(["false", "true"].index(word))
        return int(word) if dtype in dtypes.INTEGER else float(word)

    try:
        with np.errstate(over="ignore"):
            return np.array(read(words), dtype)
    except OverflowError as error:
        raise ValueError(error) from None


def read_elements(data: bytes, dtype: DType) -> np.ndarray:
    """The elements in little-endian bytes. Raises ValueError."""
    flat = np.frombuffer(data, dtype)
    return flat.view(np.uint8) != 0 if dtype == dtypes.bool_ else flat


def shaped(flat: np.ndarray, type: TensorType) -> np.ndarray:
    """A constant's value, from one element or all of them. Raises ValueError."""
    if flat.size == 1:
        return flat.reshape(())
    if not type.is_static:
        raise ValueError("a shape with names takes a single number")
    return flat.reshape(type.static_shape)
