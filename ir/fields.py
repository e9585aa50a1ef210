"""The fields of a `print`. Unlike `str.format`, this is safe on a format that came from a file."""

import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.ir.errors import DTypeError
from edgewise.ir.types import TensorType


class _Fields(string.Formatter):
    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Any) -> tuple[Any, str]:
        return args[int(field_name)], field_name

    def format_field(self, value: Any, format_spec: str) -> Any:
        if re.search(r"\d{5}", format_spec):
            raise ValueError("a field is too wide")
        is_printf = re.fullmatch(r"%[-+ #0-9.]*[a-zA-Z]", format_spec)
        return format_spec % value if is_printf else format(value, format_spec)


def filled_in(format: str, values: Sequence[Any]) -> str:
    return _Fields().vformat(format, [np.asarray(x)[()] for x in values], {})


def check_fields(format: str, types: Sequence[TensorType]) -> None:
    try:
        filled_in(format, [np.zeros([2] * bool(x.rank), x.dtype) for x in types])
    except (ValueError, TypeError, IndexError) as error:
        raise DTypeError(
            f"print cannot fill in {format!r:.80}: {error}",
            "give each field a value; only a single number takes a precision or a width",
        ) from None
