"""Reads the values of flags."""

from __future__ import annotations

import ast
import re
from argparse import ArgumentTypeError
from typing import Any

from edgewise._spec import Spec
from edgewise.ir import dtypes
from edgewise.ir.errors import EdgewiseError

_OURS = re.compile(r"(?P<dtype>\w+)\s*(?:\[(?P<shape>[^\[\]]*)\])?")
_MLIR = re.compile(r"(?P<shape>(?:(?:[0-9]+|\?)x)*)(?P<dtype>\w+|complex<\w+>)")
_MLIR_DTYPES = {
    "i1": "bool",
    "complex<f32>": "c64",
    "complex<f64>": "c128",
    **{f"ui{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"si{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
}


class UsageError(Exception):
    """The command line is wrong, whatever the files hold. The exit status is 2."""


def parse_spec(text: str) -> Spec:
    """Reads `f32[batch,3]`, `float32[?, 3]`, `f32` for a scalar, or MLIR's `?x3xf32`."""

    def complaint(fault: str) -> ArgumentTypeError:
        return ArgumentTypeError(f"{text[:80]!r} {fault}; write a type like 'f32[batch,10]'")

    compact = "".join(text.lower().split())
    if compact.startswith("tensor<"):
        compact = compact.removeprefix("tensor<").removesuffix(">")
    if match := _MLIR.fullmatch(compact):
        sizes = match["shape"].split("x")[:-1]
    elif match := _OURS.fullmatch(text.strip()):
        listed = (match["shape"] or "").strip()
        sizes = listed.removesuffix(",").split(",") if listed else []
    else:
        raise complaint("is not a type")
    name = match["dtype"].lower()
    dtype = dtypes.BY_NAME.get(_MLIR_DTYPES.get(name, name))
    if dtype is None:
        raise complaint(f"has none of the types {', '.join(sorted(dtypes.SHORT_NAMES.values()))}")
    try:
        return Spec([_size(size.strip()) for size in sizes], dtype)
    except EdgewiseError as error:
        raise complaint(f"has a wrong shape ({error.message[:200]})") from None


def _size(text: str) -> int | str | None:
    if text in ("?", "None"):
        return None
    return int(text) if re.fullmatch(r"[0-9]{1,19}", text) else text


def named_spec(text: str) -> tuple[str, Spec]:
    """`TYPE` or `NAME=TYPE`. Without a name, the name is empty."""
    name, _, type = text.rpartition("=")
    return name.strip(), parse_spec(type)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip().isidentifier():
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value


def named_literal(text: str) -> tuple[str, Any]:
    """`NAME=VALUE`, where the value is a Python literal, or else a string."""
    name, value = assignment(text)
    word = value.strip().lower()
    if word in ("true", "false", "none"):
        return name, {"true": True, "false": False}.get(word)
    try:
        return name, float(word) if re.fullmatch("[-+]?(inf|nan)", word) else ast.literal_eval(
            value
        )
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return name, value
