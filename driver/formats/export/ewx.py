"""The `.ewx` file: a ZIP archive, not compressed, so that any language can take it apart.

manifest.json       what the program takes and gives, its nesting, each other entry's SHA-256
program.ewir        the IR before any target's passes, which is all that edgewise runs
constants/c0, ...   the arrays that it calls @c0, ..., little-endian and in C order
module.mlirbc       a StableHLO portable artifact, for running it without edgewise; not in a pickle
"""

import hashlib
import json
import struct
import zipfile
from typing import IO, Any

import numpy as np

from edgewise.driver.formats.export import nesting
from edgewise.driver.formats.export.manifest import FORMAT, VERSION, Contents, to_json
from edgewise.driver.formats.files import check_claims
from edgewise.frontend.core import trees
from edgewise.ir.core import Function
from edgewise.ir.errors import EdgewiseError, ParseError, TraceError
from edgewise.ir.literals import format_literal
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.passes.check_shapes import check_shapes

MAGIC = b"PK\x03\x04"
MANIFEST = "manifest.json"
PROGRAM = "program.ewir"
MODULE = "module.mlirbc"
CONSTANTS = "constants/"

Entries = dict[str, bytes]

_AGAIN = "copy the file again, in binary mode, or export it again"
_UNREADABLE = (
    *(zipfile.BadZipFile, struct.error),
    *(EOFError, OSError, OverflowError, RuntimeError, ValueError),
)


def pack(
    contents: Contents, manifest: dict[str, Any], artifact: bytes | None, path: str
) -> Entries:
    """The entries of a file. A program past the reader's limits is refused now, and not later."""
    names: dict[bytes, str] = {}

    def literal(array: np.ndarray) -> str:
        if array.size <= 1:
            return format_literal(array)
        return "@" + names.setdefault(array.tobytes(), f"c{len(names)}")

    entries = {PROGRAM: print_function(contents.function, literal=literal).encode()}
    entries |= {CONSTANTS + name: data for data, name in names.items()}
    entries |= {} if artifact is None else {MODULE: artifact}
    encoder = nesting.Encoder()
    nested = encoder.call(contents.arguments, contents.results)
    manifest = manifest | {
        "version": 2 if encoder.has_objects else 1,
        "nesting": nested,
        "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in entries.items()},
    }
    try:
        _contents(manifest, _program(entries, path))
        return {MANIFEST: to_json(manifest)} | entries
    except ValueError as error:
        raise TraceError(
            f"cannot export to {path}: {getattr(error, 'message', error)}",
            "the file could not be read back; simplify the program or its arguments",
        ) from None


def write(file: IO[bytes], entries: Entries) -> None:
    """The same program gives the same bytes: there is no date in them."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in entries.items():
            info = zipfile.ZipInfo(name)
            info.create_system, info.external_attr = 3, 0o644 << 16
            archive.writestr(info, data)


def read(file: IO[bytes], path: str) -> Contents:
    start = file.read(len(MAGIC))
    if start != MAGIC:
        what = "is not an edgewise export" if start else "is empty"
        hint = "write one with Program.save or `edgewise export`; IR text goes to edgewise.parse"
        raise ParseError(f"{path} {what}", hint)
    try:
        archive = zipfile.ZipFile(file)
    except _UNREADABLE:
        message = f"{path} is cut short or damaged: its list of contents cannot be read"
        raise ParseError(message, _AGAIN) from None
    try:
        check_claims(archive, file)
        manifest, entries = _entries(archive, path)
        return _contents(manifest, _stored_program(manifest, entries, path))
    except EdgewiseError:
        raise
    except _UNREADABLE as error:
        fault = str(error) or "an entry ends early"
        raise ParseError(f"{path} is damaged: {fault:.200}", _AGAIN) from None


def _entries(archive: zipfile.ZipFile, path: str) -> tuple[Any, Entries]:
    """Nothing is expanded, so reading takes no more memory than the file has bytes."""
    if MANIFEST not in archive.namelist():
        raise ParseError(
            f"{path} is damaged, or another kind of archive: it has no {MANIFEST}", _AGAIN
        )

    def entry(name: str) -> bytes:
        if name not in archive.NameToInfo:
            raise ValueError(f"{name:.80} is missing")
        if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name:.80} is compressed")
        return archive.read(name)

    manifest = json.loads(entry(MANIFEST))
    _check_version(manifest, path)
    if not isinstance(manifest.get("sha256"), dict) or PROGRAM not in manifest["sha256"]:
        raise ValueError(f"{MANIFEST} does not list {PROGRAM}")
    entries = {name: entry(name) for name in manifest["sha256"]}
    for name, data in entries.items():
        if hashlib.sha256(data).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"{name:.80} does not match its checksum")
    return manifest, entries


def _check_version(manifest: Any, path: str) -> None:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ParseError(f"{path} is not an edgewise export", "write one with Program.save")
    version = manifest.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{version!r:.40} is not a format version")
    if version > VERSION:
        raise ParseError(
            f"{path} has format {version}, from {manifest.get('written_by')!s:.40}, "
            f"which is newer than the format {VERSION} that this edgewise reads",
            "upgrade edgewise, or export it again with this version",
        )


def _program(entries: Entries, path: str) -> Function:
    constants = {
        name.removeprefix(CONSTANTS): data
        for name, data in entries.items()
        if name.startswith(CONSTANTS)
    }
    return parse_function(entries[PROGRAM].decode(), f"{path}/{PROGRAM}", blobs=constants)


def _stored_program(manifest: Any, entries: Entries, path: str) -> Function:
    try:
        return check_shapes(_program(entries, path))
    except EdgewiseError as error:
        raise ParseError(
            f"{path} holds a program that this edgewise cannot read: {error.message}",
            f"it is from {manifest.get('written_by')!s:.40}; if that is newer, upgrade edgewise",
            error.location,
        ) from None


def _contents(manifest: Any, function: Function) -> Contents:
    arguments, results = nesting.decode_call(manifest.get("nesting"))
    counts = [len(trees.leaf_names(x)) for x in (trees.sequence_of(arguments.values()), results)]
    if counts != [len(function.params), len(function.results)]:
        raise ValueError(f"the nesting in {MANIFEST} does not fit the program")
    return Contents(function, arguments, results)
