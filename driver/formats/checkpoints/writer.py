"""Writes a checkpoint one array at a time. The safetensors library wants them all at once."""

import json
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from edgewise.driver.formats.checkpoints import layout, nesting
from edgewise.driver.formats.files import FileError, writing
from edgewise.ir.errors import EdgewiseError, TraceError
from edgewise.runtime.files import atomic_write

_CHUNK = 2**20


def write(path: str, tree: Any, metadata: Mapping[str, str]) -> None:
    draft = _Draft(tree, metadata)
    try:
        with writing(path), atomic_write(path) as file:
            if file.seekable():
                draft.write(file)
            else:
                with tempfile.TemporaryFile() as whole:
                    draft.write(whole)
                    whole.seek(0)
                    shutil.copyfileobj(whole, file)
    except FileError:
        draft.finish_gathering()
        raise


class _Draft:
    """What is wrong with the tree shows when this is made, before any file is touched."""

    def __init__(self, tree: Any, metadata: Mapping[str, str]) -> None:
        encoder = nesting.Encoder()
        sources = encoder.sources
        try:
            described = json.dumps(encoder.encode(tree))
            self._metadata = {
                **metadata,
                layout.VERSION_KEY: layout.FORMAT_VERSIONS[encoder.has_objects],
                layout.TREE_KEY: described,
            }
            # The widest go first, so that each entry is aligned for a reader that maps the file.
            order = sorted(sources, key=lambda name: (-sources[name].dtype.itemsize, name))
            self._sources = {name: sources[name] for name in order}
            self._sums = dict.fromkeys(sorted(sources), 0)
            self._start = len(self._header())
        except EdgewiseError:
            raise
        except (ValueError, TypeError) as error:
            raise TraceError(
                "save cannot write the text and numbers of this tree or its metadata: "
                f"{error!s:.200}",
                "keep text to valid Unicode, and put long lists of numbers into arrays",
            ) from None
        self._unread = iter(self._sources.items())

    def _header(self) -> bytes:
        """Its length is the same whatever the checksums are."""
        sums = zlib.crc32(self._metadata[layout.TREE_KEY].encode()), *self._sums.values()
        metadata = self._metadata | {layout.SUMS_KEY: " ".join(f"{x:08x}" for x in sums)}
        header: dict[str, Any] = {"__metadata__": metadata}
        end = 0
        for name, source in self._sources.items():
            start, end = end, end + source.nbytes
            code = layout.CODES[source.dtype]
            header[name] = {"dtype": code, "shape": source.shape, "data_offsets": [start, end]}
        text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        if len(text) > layout.LONGEST_HEADER:
            raise ValueError("the header is over 100 MB")
        return len(text).to_bytes(8, "little") + text

    def write(self, file: IO[bytes]) -> None:
        """The header goes in last, since it holds the checksums."""
        file.seek(self._start)
        for name, source in self._unread:
            checksum = layout.checksum_of_heading(name, source.dtype, source.shape)
            for chunk in _chunks(source.read()):
                checksum = zlib.crc32(chunk, checksum)
                file.write(chunk)
            self._sums[name] = checksum
        file.seek(0)
        file.write(self._header())

    def finish_gathering(self) -> None:
        """Other processes, whose files may be fine, wait for our parts of sharded arrays."""
        for _, source in self._unread:
            if source.spans_processes:
                source.read()


def _chunks(array: np.ndarray) -> Iterator[memoryview]:
    """Copies, in C order: what is summed is what is written, even if a thread changes `array`."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for chunk in np.nditer(array, flags, order="C", buffersize=_CHUNK // array.itemsize):
        yield np.array(chunk).view(np.uint8).data
