"""Reads a safetensors file's header, and gives its tree with an `Entry` for each array.

The safetensors library checks the header. It does not read the arrays: it cannot give float8 to
NumPy, and what it maps stays in the process's memory until the file is closed.
"""

import dataclasses
import json
import math
import os
import re
import zlib
from contextlib import ExitStack
from typing import Any, BinaryIO

import safetensors

from edgewise.driver.formats.checkpoints import layout, nesting
from edgewise.driver.formats.checkpoints.entries import Entry, damaged, verify
from edgewise.driver.formats.files import reading
from edgewise.ir.errors import ParseError


def open_file(path: str, files: ExitStack) -> BinaryIO:
    with reading(path):
        return files.enter_context(open(path, "rb"))


def read_tree(file: BinaryIO) -> tuple[Any, bool]:
    """The tree, and whether `save` wrote it. Another tool's is a flat dict."""
    entries, metadata = _read_header(file)
    if layout.VERSION_KEY not in metadata:
        return entries, False
    sums = metadata[layout.SUMS_KEY].split() if layout.SUMS_KEY in metadata else None
    for name, checksum in zip(sorted(entries), (sums or [])[1:], strict=False):
        entries[name] = dataclasses.replace(entries[name], checksum=checksum)
    tree = _decoded(file.name, dict(entries), metadata)
    if sums is not None:
        if len(sums) != len(entries) + 1:
            raise damaged(file.name, "it does not have one checksum for each entry")
        verify(file.name, layout.TREE_KEY, zlib.crc32(metadata[layout.TREE_KEY].encode()), sums[0])
    return tree, True


def _read_header(file: BinaryIO) -> tuple[dict[str, Entry], dict[str, str]]:
    """safetensors sees to it that the entries fill the file, in the order of `offset_keys`."""
    # By its name, we could get a newer file than the one that is open.
    same_file = f"/dev/fd/{file.fileno()}"
    entries, head = {}, b""
    try:
        file.seek(0)
        head = file.read(8)
        offset = 8 + int.from_bytes(head, "little")
        path = same_file if os.path.exists(same_file) else file.name
        with safetensors.safe_open(path, framework="numpy") as header:
            for name in header.offset_keys():
                declared = header.get_slice(name)
                code, shape = declared.get_dtype(), tuple(declared.get_shape())
                entries[name] = Entry(file, name, code, shape, offset)
                offset += math.prod(shape) * _bits(code) // 8
            if offset != file.seek(0, os.SEEK_END):
                raise OSError("its entries do not add up to its size")
            return dict(sorted(entries.items())), header.metadata() or {}
    except (safetensors.SafetensorError, OSError) as error:
        hint = "it is cut short or in another format; pickles and .npz files are not read"
        if head == b"version ":
            hint = "it looks like a pointer of Git LFS; fetch the file itself, with `git lfs pull`"
        message = f"{file.name} is not a whole safetensors file: {error!s:.200}"
        raise ParseError(message, hint) from None


def _bits(code: str) -> int:
    """Also of a type that cannot be read, such as F6_E2M3, to find the entries after it."""
    digits = re.search(r"\d+", code)
    return int(digits[0]) if digits else 8


def _decoded(path: str, entries: dict[str, Entry], metadata: dict[str, str]) -> Any:
    if (version := metadata[layout.VERSION_KEY]) not in layout.FORMAT_VERSIONS:
        known = " and ".join(layout.FORMAT_VERSIONS)
        raise ParseError(
            f"{path} has format {version:.40}, but this edgewise reads {known}",
            "upgrade edgewise",
        )
    try:
        return nesting.decode(json.loads(metadata[layout.TREE_KEY]), entries)
    except KeyError as error:
        fault = f"it has no entry {error.args[0]:.80}, or names it twice"
    except (ValueError, RecursionError) as error:
        fault = f"its entry {layout.TREE_KEY} does not describe a tree: {error!s:.200}"
    raise ParseError(f"{path} is damaged: {fault}", "restore it from a copy")
