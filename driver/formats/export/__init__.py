"""Programs as files: `.ewx` for edgewise, and `.mlir` with a manifest for everyone else."""

import io
import os

from edgewise.driver.formats.export import ewx
from edgewise.driver.formats.export.manifest import FORMAT, Contents, describe, to_json
from edgewise.driver.formats.files import check_suffix, opened, path_text, writing
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import Target, compile_for
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError, TraceError
from edgewise.passes.transforms.precompute import precompute
from edgewise.passes.transforms.prints import drop_prints
from edgewise.runtime import memory
from edgewise.runtime.files import atomic_write, atomic_writes
from edgewise.runtime.permissions import require_writable


def essentials(function: Function) -> Function:
    """What others get of a program: no print, and no array that it does not read at run time."""
    try:
        return precompute(drop_prints(function))
    except MemoryError as error:
        raise memory.exhausted(error) from None


def save(path: str | os.PathLike[str], contents: Contents, target: Target) -> None:
    """Whatever can be refused is refused before a file is touched."""
    from edgewise.lowering.stablehlo import portable

    if target.travels_as:
        message = f"the target {target.name} calls machine code that only this process has"
        raise BackendError(message, f"export for {target.travels_as}, or name no target")
    path = path_text(path)
    stem, suffix = os.path.splitext(path)
    check_suffix(path, "an export", ".ewx", ".mlir")
    if suffix.lower() == ".mlir":
        _check_manifest_place(f"{stem}.json")
    module = compile_for(contents.function, target, Convention(standalone=True))
    manifest = {**describe(contents, module.failures), **target.manifest}
    if suffix.lower() == ".mlir":
        with writing(path), atomic_writes(path, f"{stem}.json") as (file, beside):
            file.write(module.text().encode())
            beside.write(to_json(manifest))
    else:
        manifest["stablehlo_version"] = portable.VERSION
        entries = ewx.pack(contents, manifest, portable.artifact(module.mlir()), path)
        with writing(path), atomic_write(path) as file:
            ewx.write(file, entries)


def _check_manifest_place(path: str) -> None:
    """The user did not name this file, and `model.json` is as likely to be their configuration."""
    if not os.path.isfile(path):
        return
    with writing(path):
        require_writable(path)
    with opened(path) as file:
        start = file.read(2**12)
    if start and f'"{FORMAT}"'.encode() not in start:
        raise TraceError(
            f"the manifest would replace {path}, which is no manifest",
            "choose another name for the .mlir file, or move that one",
        )


def to_bytes(contents: Contents) -> bytes:
    """An `.ewx` file of the program as it is, prints and all, for edgewise alone to read."""
    ewx.write(file := io.BytesIO(), ewx.pack(contents, describe(contents, ()), None, "a pickle"))
    return file.getvalue()


def from_bytes(data: bytes) -> Contents:
    return ewx.read(io.BytesIO(data), "a pickle")


def load(path: str | os.PathLike[str]) -> Contents:
    path = path_text(path)
    with opened(path) as file:
        return ewx.read(file, path)
