"""Programs as files: `.ewx` for edgewise, and `.mlir` with a manifest for everyone else."""

from __future__ import annotations

import os

from edgewise._export import ewx
from edgewise._export.manifest import Contents, describe, to_json
from edgewise.ir.errors import BackendError, EdgewiseError, ParseError, TraceError
from edgewise.passes.iree import adapt_to_iree
from edgewise.passes.pipeline import prepare
from edgewise.runtime.files import atomic_write, atomic_writes
from edgewise.runtime.iree import REQUIRED_FLAGS

__all__ = ["TARGETS", "Contents", "load", "save"]

TARGETS = ("portable", "iree")


def save(path: str | os.PathLike[str], contents: Contents, target: str = "portable") -> None:
    """Whatever can be refused is refused before a file is touched."""
    from edgewise.lowering import portable
    from edgewise.lowering.module import to_text

    if target not in TARGETS:
        raise BackendError(f"an export has no target {target!r}", f"use {' or '.join(TARGETS)}")
    path = _as_text(path)
    stem, suffix = os.path.splitext(path)
    prepared = prepare(contents.function, "portable")
    manifest = describe(contents, prepared.failures)
    function = prepared.function
    if target == "iree":
        function, manifest["iree_flags"] = adapt_to_iree(function), list(REQUIRED_FLAGS)
    module = portable.standalone(function)
    try:
        if suffix.lower() == ".mlir":
            with atomic_writes(path, f"{stem}.json") as (file, beside):
                file.write(to_text(module).encode())
                beside.write(to_json(manifest))
        else:
            manifest["stablehlo_version"] = portable.VERSION
            artifact = portable.artifact(module)
            with atomic_write(path) as file:
                ewx.write(file, contents, manifest, artifact)
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}"
        raise EdgewiseError(message, "name a file in a folder that exists and has room") from None


def load(path: str | os.PathLike[str]) -> Contents:
    path = _as_text(path)
    try:
        with open(path, "rb") as file:
            return ewx.read(file, path)
    except OSError as error:
        message = f"cannot read {path}: {error.strerror or error}"
        raise ParseError(message, f"check the path; the current folder is {os.getcwd()}") from None


def _as_text(path: object) -> str:
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path):
        raise TraceError(f"{path!r:.80} is not a path", "give a string or a pathlib.Path")
    return os.fsdecode(path)
