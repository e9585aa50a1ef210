"""Reads the values of flags."""

import ast
import os
import re
import warnings
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any

from edgewise.driver.spec import Spec
from edgewise.ir import dtypes
from edgewise.ir.errors import EdgewiseError

_LONGEST_TYPE = 1024
_OURS = re.compile(r"(?P<dtype>\w+)\s*(?:\[(?P<shape>[^\[\]]*)\])?")
_MLIR = re.compile(r"(?P<shape>(?:(?:[0-9]+|\?)\s*x\s*)*)(?P<dtype>\w+|complex<\w+>)")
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

    if len(text) > _LONGEST_TYPE:
        raise complaint(f"has over {_LONGEST_TYPE} characters")
    bare = re.sub(r"^tensor\s*<(.*)>$", r"\1", text.strip().lower()).strip()
    if match := _MLIR.fullmatch(bare):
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
    if re.fullmatch("[-+]?(inf|nan)", word):
        return name, float(word)
    try:
        with warnings.catch_warnings(action="ignore"):
            return name, ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        return name, value


def output_path(*suffixes: str) -> Callable[[str], str]:
    """Reads a path whose suffix, if it has one, does not promise another format."""

    def read(path: str) -> str:
        if os.path.splitext(path)[1].lower() not in ("", *suffixes):
            raise ArgumentTypeError(f"cannot write {path}; name an {' or '.join(suffixes)} file")
        return path

    return read
