"""Programs as files: `.ewx` for edgewise, and `.mlir` with a manifest for everyone else."""

from __future__ import annotations

import os

from edgewise.driver.formats.export import ewx
from edgewise.driver.formats.export.manifest import FORMAT, Contents, describe, to_json
from edgewise.driver.formats.files import check_suffix, opened, path_text, writing
from edgewise.driver.pipeline import prepare
from edgewise.ir.errors import BackendError, TraceError
from edgewise.passes.targets.iree import adapt_to_iree
from edgewise.runtime.files import atomic_write, atomic_writes
from edgewise.runtime.iree import REQUIRED_FLAGS

__all__ = ["TARGETS", "Contents", "load", "save"]

TARGETS = ("portable", "iree")


def save(path: str | os.PathLike[str], contents: Contents, target: str = "portable") -> None:
    """Whatever can be refused is refused before a file is touched."""
    from edgewise.lowering.stablehlo import portable
    from edgewise.lowering.stablehlo.module import to_text

    if target not in TARGETS:
        raise BackendError(f"an export has no target {target!r}", f"use {' or '.join(TARGETS)}")
    path = path_text(path)
    stem, suffix = os.path.splitext(path)
    check_suffix(path, "an export", ".ewx", ".mlir")
    if suffix.lower() == ".mlir":
        _check_manifest_place(f"{stem}.json")
    prepared = prepare(contents.function, "portable")
    manifest = describe(contents, prepared.failures)
    function = prepared.function
    if target == "iree":
        function, manifest["iree_flags"] = adapt_to_iree(function), list(REQUIRED_FLAGS)
    module = portable.standalone(function)
    if suffix.lower() == ".mlir":
        with writing(path), atomic_writes(path, f"{stem}.json") as (file, beside):
            file.write(to_text(module).encode())
            beside.write(to_json(manifest))
    else:
        manifest["stablehlo_version"] = portable.VERSION
        entries = ewx.pack(contents, manifest, portable.artifact(module), path)
        with writing(path), atomic_write(path) as file:
            ewx.write(file, entries)


def _check_manifest_place(path: str) -> None:
    """The user did not name this file, and `model.json` is as likely to be their configuration."""
    if not os.path.isfile(path):
        return
    with opened(path) as file:
        start = file.read(2**12)
    if start and f'"{FORMAT}"'.encode() not in start:
        raise TraceError(
            f"the manifest would replace {path}, which is no manifest",
            "choose another name for the .mlir file, or move that one",
        )


def load(path: str | os.PathLike[str]) -> Contents:
    path = path_text(path)
    with opened(path) as file:
        return ewx.read(file, path)
