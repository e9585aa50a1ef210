"""A checkpoint in several files, with Hugging Face's index of which shard has which entry."""

import errno
import json
import os
from contextlib import ExitStack
from pathlib import PureWindowsPath
from typing import BinaryIO

from edgewise.driver.formats.checkpoints.choosing import Choice, by_name, choose, suggestion
from edgewise.driver.formats.checkpoints.entries import Entry
from edgewise.driver.formats.checkpoints.layout import LONGEST_HEADER
from edgewise.driver.formats.checkpoints.reader import open_file, read_tree
from edgewise.driver.formats.files import MissingFileError, read_up_to, reading
from edgewise.ir.errors import ParseError

_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_ONE_VERSION = "fetch the index and its shards again, from one version of the model"


def is_index(file: BinaryIO) -> bool:
    """`save` may be given a name in .json too. Its header's length has zeros that no text has."""
    if not file.name.lower().endswith(".json"):
        return False
    with reading(file.name):
        head = file.read(8)
        file.seek(0)
    return head[4:] != bytes(4)


def read_shards(index: BinaryIO, choice: Choice | None, files: ExitStack) -> dict[str, Entry]:
    """The chosen entries, or all. A shard that has none of them is not opened."""
    listed = _weight_map(index)
    wanted = listed if choice is None else choose(index.name, listed, choice)
    # Not the real path's folder: Hugging Face's cache links each file to a blob with another name.
    paths = {shard: os.path.join(os.path.dirname(index.name), shard) for shard in wanted.values()}
    _require_all(index.name, sorted(paths.values()))
    shards = {shard: _entries(path, files) for shard, path in paths.items()}
    entries = {}
    for name, shard in wanted.items():
        if name not in shards[shard]:
            raise ParseError(
                f"{paths[shard]} has no entry {name:.200}, though {index.name} puts it there",
                f"{_ONE_VERSION}; {suggestion(name, shards[shard])}",
            )
        entries[name] = shards[shard][name]
    if choice is None:  # What the index leaves out is no less a part of the checkpoint.
        for entry in (x for held in shards.values() for x in held.values() if x.name not in listed):
            if (first := entries.setdefault(entry.name, entry)) is not entry:
                raise ParseError(
                    f"{index.name} does not say whether entry {entry.name:.200} is the one in "
                    f"{first.file.name} or in {entry.file.name}",
                    f"{_ONE_VERSION}, or leave it out with `names`",
                )
    return entries


def _entries(path: str, files: ExitStack) -> dict[str, Entry]:
    tree, _ = read_tree(open_file(path, files))
    return {name: x for name, x in by_name(tree).items() if isinstance(x, Entry)}


def _weight_map(index: BinaryIO) -> dict[str, str]:
    with reading(index.name):
        data = read_up_to(index, LONGEST_HEADER + 1)
    if len(data) > LONGEST_HEADER:
        raise ParseError(f"{index.name} is over 100 MB, which no index is", "check the path")
    try:
        whole = json.loads(data)  # From bytes, it takes a byte order mark and UTF-16.
    except (ValueError, RecursionError) as error:
        message = f"{index.name} is not valid JSON: {error!s:.200}"
        raise ParseError(message, "fetch it again, or mend it and save it as UTF-8") from None
    listed = whole.get("weight_map") if isinstance(whole, dict) else None
    if not listed or not isinstance(listed, dict):
        raise ParseError(
            f"{index.name} has no weight_map from the names of entries to files",
            "load the model's .safetensors file, or its .safetensors.index.json",
        )
    for name, shard in listed.items():
        if not (isinstance(shard, str) and shard and shard.isprintable()):
            message = (
                f"{index.name} puts entry {name:.200} in {shard!r:.200}, which is no file name"
            )
            raise ParseError(message, _ONE_VERSION)
    for shard in dict.fromkeys(listed.values()):
        _check_shard(index.name, shard)
    return listed


def _check_shard(index: str, shard: str) -> None:
    path = PureWindowsPath(shard)  # It knows both kinds of slash, and drives.
    if path.anchor or ".." in path.parts:
        raise ParseError(
            f"{index} names the shard {shard:.200}, which may be outside its folder",
            "put the shard, or a symbolic link to it, beside the index, and name that",
        )
    if path.suffix.lower() in _PICKLES:
        raise ParseError(
            f"{index} lists pickled shards, such as {shard:.200}, and reading one could run code",
            "load the model's .safetensors.index.json, or convert the shards to safetensors",
        )


def _require_all(index: str, paths: list[str]) -> None:
    missing = []
    for path in paths:
        with reading(path):
            try:
                os.stat(path)
            except FileNotFoundError:
                missing.append(path)
    if missing:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        error = MissingFileError(
            f"{index} lacks {len(missing)} of the shards that are needed: "
            f"{', '.join(missing[:3])}{more}",
            "fetch what is missing, or choose entries of the other shards with `names`",
        )
        error.errno = errno.ENOENT
        raise error
