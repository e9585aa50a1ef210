"""The fields of a `print`, and of a formatted `check`.

Unlike `str.format`, this is safe on a format that came from a file.
"""

import re
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.ir.errors import DTypeError
from edgewise.ir.types import TensorType


class Field(NamedTuple):
    """`{0!r:>8}` shows the first value. `{0[1,2]}` shows it cut to the sizes in the next two,
    `{0?1}` as an integer if the second holds, and `{0|1}` as None unless the second holds."""

    position: int
    sizes: tuple[int, ...] | None = None
    integer_if: int | None = None
    none_unless: int | None = None
    conversion: str | None = None
    spec: str = ""

    def __str__(self) -> str:
        sizes = "" if self.sizes is None else f"[{','.join(map(str, self.sizes))}]"
        conversion, spec = self.conversion and f"!{self.conversion}", self.spec and f":{self.spec}"
        flag = "" if self.integer_if is None else f"?{self.integer_if}"
        flag += "" if self.none_unless is None else f"|{self.none_unless}"
        return f"{{{self.position}{sizes}{flag}{conversion or ''}{spec}}}"

    def shown(self, values: Sequence[Any]) -> str:
        box: Any = () if self.sizes is None else (*(slice(int(values[i])) for i in self.sizes), ...)
        x: Any = np.asarray(values[self.position])[box]
        if self.integer_if is not None and values[self.integer_if] and np.isfinite(x):
            x = int(x)
        if self.none_unless is not None and not values[self.none_unless]:
            x = None
        x = string.Formatter().convert_field(x, self.conversion)
        is_printf = re.fullmatch(r"%[-+ #0-9.]*[a-zA-Z]", self.spec)
        return str(self.spec % x) if is_printf else format(x, self.spec)


def pieces_of(format: str) -> list[str | Field]:
    """Its plain text, and its fields."""
    pieces: list[str | Field] = []
    for text, name, spec, conversion in string.Formatter().parse(format):
        pieces.append(text)
        if name is None:
            continue
        if not (found := re.fullmatch(r"(\d+)(?:\[((?:\d+,)*\d*)\]|\?(\d+))?(?:\|(\d+))?", name)):
            raise ValueError(f"{name!r} is not the number of a value")
        if re.search(r"\d{5}", spec or ""):
            raise ValueError("a field is too wide")
        sizes = None if found[2] is None else tuple(map(int, re.findall(r"\d+", found[2])))
        integer_if, none_unless = (int(x) if x else None for x in found.group(3, 4))
        pieces.append(Field(int(found[1]), sizes, integer_if, none_unless, conversion, spec or ""))
    return pieces


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def with_fields(format: str, change: Callable[[Field], Field]) -> str:
    return "".join(escaped(x) if isinstance(x, str) else str(change(x)) for x in pieces_of(format))


def joined(pieces: Sequence[str | Field], values: Sequence[Any]) -> str:
    return "".join(x if isinstance(x, str) else x.shown(values) for x in pieces)


def filled_in(format: str, values: Sequence[Any]) -> str:
    return joined(pieces_of(format), values)


def check_fields(name: str, format: str, types: Sequence[TensorType]) -> None:
    try:
        filled_in(format, [_sample(x) for x in types])
    except (ValueError, TypeError, IndexError) as error:
        raise DTypeError(
            f"{name} cannot fill in {format!r:.80}: {error}",
            "give each field a value; only a single number takes a precision or a width",
        ) from None


def _sample(type: TensorType) -> np.ndarray:
    """An array has two elements, since one would pass for a number."""
    return np.zeros([2, *[1] * type.rank][: type.rank], type.dtype)
