"""Each reader under test: sound inputs to start from, and a function that reads one input.

A function may return, or raise one of `REFUSALS`. An input of several parts is put into a sound
container first, with the right lengths and checksums. An input of one part is the file itself.
"""

import collections
import dataclasses
import hashlib
import io
import json
import math
import re
import warnings
import zipfile
from argparse import ArgumentTypeError
from contextlib import suppress
from pathlib import Path

import numpy as np
from fuzz_readers.mutations import SEPARATOR
from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import chlo

import edgewise as ew
from edgewise.cli import arrays, options
from edgewise.ir.mlir import new_context
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.lowering.stablehlo.portable import artifact
from edgewise.passes.canonicalize import canonicalize
from edgewise.passes.check_shapes import check_shapes

TESTS = Path(__file__).parent.parent
STORED = TESTS / "fixtures" / "format1"
REFUSALS = (ew.EdgewiseError, ArgumentTypeError)  # argparse reports the second as wrong usage.

Reader = collections.namedtuple("Reader", ["seeds", "read"])
Pair = collections.namedtuple("Pair", ["first", "fi"])
TREE = {"a": [np.int8([1, 2]), (None, 0.5, "text")], 3: Pair(np.bool_([1, 0]), np.complex64([1j]))}
TREE["b"] = dataclasses.make_dataclass("Layer", ["w", "fi", "dtype"])(np.int8([3]), "x", np.int8)


def joined(*parts):
    return SEPARATOR.join(x if isinstance(x, bytes) else json.dumps(x).encode() for x in parts)


def zipped(entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return buffer.getvalue()


def ir_seeds(path):
    texts = [file.read_text(encoding="utf-8") for file in sorted(TESTS.glob("**/*.ewir"))]
    parts = [part for text in texts for part in text.split("// -----")]
    return [re.sub(r"(?m)^\s*//.*\n", "", part).strip().encode() for part in parts]


def read_ir(data, path):
    text = data.decode(errors="surrogateescape")
    function = check_shapes(parse_function(text))
    printed = print_function(function)
    try:
        assert str(ew.parse(printed)) == printed
    except ew.EdgewiseError as error:
        raise AssertionError("what was printed does not read back") from error
    canonicalize(function)


def flag_seeds(path):
    types = ["f32[2,3]", "x.w=Float32[batch, ?]", "2x?xbf16", "tensor<4xcomplex<f32>>", "bool"]
    return [text.encode() for text in [*types, "k=8", "axis=(0, -1)", "how='a'", "top=-inf"]]


def read_flag(data, path):
    text = data.decode(errors="surrogateescape")
    with suppress(ArgumentTypeError), warnings.catch_warnings(action="error"):
        options.named_literal(text)
    _, spec = options.named_spec(text)
    written = f"{spec.dtype.name}[{','.join(map(str, spec.shape))}]"
    assert options.parse_spec(written) == spec
    printed = str(ew.trace(lambda x: x, spec))
    assert str(ew.parse(printed)) == printed


def export_seeds(path):
    ew.trace(lambda tree, k: (tree, slice(k, 1)), TREE, (1.5, 2), static_argnames="k").save(path)
    seeds = []
    for export in (STORED / "choose.ewx", path):
        with zipfile.ZipFile(export) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(entries["manifest.json"])
        head = {key: manifest[key] for key in ("format", "version", "written_by", "nesting")}
        program = re.sub(rb"  loc\(.*", b"", entries["program.ewir"])
        seeds.append(joined(head, program, entries.get("constants/c0", b"")))
    return [*seeds, *map(pack_export, seeds)]


def pack_export(data):
    if SEPARATOR not in data:
        return data
    manifest, program, *constants = data.split(SEPARATOR)
    entries = {"program.ewir": program} | {f"constants/c{i}": x for i, x in enumerate(constants)}
    sums = json.dumps({name: hashlib.sha256(x).hexdigest() for name, x in entries.items()})
    manifest = manifest.replace(b"{", f'{{"sha256": {sums}, '.encode(), 1)
    return zipped({"manifest.json": manifest} | entries)


def read_export(data, path):
    path.write_bytes(pack_export(data))
    program = ew.load_program(path)
    repr(program), str(program)
    # Taking a call apart walks the nesting that was read.
    with suppress(ew.EdgewiseError):
        program.compile("reference")(TREE)


def checkpoint_seeds(path):
    ew.save(path, TREE)
    seeds = []
    for whole in ((STORED / "state.safetensors").read_bytes(), path.read_bytes()):
        header = json.loads(whole[8 : 8 + int.from_bytes(whole[:8], "little")])
        metadata = header.pop("__metadata__")
        entries = [[name, x["dtype"], x["shape"]] for name, x in header.items()]
        seeds += [whole, joined(entries, metadata["edgewise.tree"].encode()), joined(entries, b"")]
    narrow = [["a", "F8_E4M3", [2]], ["b", "F8_E8M0", []], ["c", "F4", [2]], ["d", "C64", [1]]]
    return [*seeds, joined(narrow, b""), joined(narrow[:2], b"")]


def pack_checkpoint(data):
    """From a list of entries, and the nesting, which another tool's file lacks."""
    try:
        entries, tree = data.split(SEPARATOR)
        metadata = {"edgewise.format": "1", "edgewise.tree": tree.decode()} if tree else {}
        header, end = {"__metadata__": metadata}, 0
        for name, dtype, shape in json.loads(entries):
            bits = int(re.search(r"\d+|$", dtype)[0] or 8)
            start, end = end, end + math.prod(map(int, shape)) * bits // 8
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
        text = json.dumps(header).encode()
    except (ValueError, TypeError, OverflowError, RecursionError):
        return data
    return len(text).to_bytes(8, "little") + text + b"\x03" * min(max(end, 0), 2**16)


def read_checkpoint(data, path):
    path.write_bytes(pack_checkpoint(data))
    with suppress(ew.EdgewiseError):
        ew.load(path, {"a": TREE["a"]}, names=["a"])
    with suppress(ew.EdgewiseError):
        ew.load(path, names=lambda name: name != "c", float8="bfloat16")
    tree = ew.load(path)
    try:
        ew.load(path, like=tree)
    except ew.EdgewiseError as error:
        raise AssertionError("the file does not match what it gave") from error
    with suppress(ew.EdgewiseError):
        ew.load(path, like=TREE)


def index_seeds(path):
    """Leaves the shards beside `path`."""
    ew.save(path.with_name("1"), TREE)
    path.with_name("2").write_bytes(pack_checkpoint(joined([["w", "F8_E5M2", [2]]], b"")))
    metadata = {"total_size": 14, "total_parameters": 7, "format": "pt"}
    maps = [{"a.0": "1", "3.fi": "1", "w": "2"}, {"w": "./2"}]
    seeds = [joined({"metadata": metadata, "weight_map": listed}) for listed in maps]
    return [*seeds, seeds[0].decode().encode("utf-8-sig")]


def read_index(data, path):
    (index := path.with_suffix(".index.json")).write_bytes(data)
    with suppress(ew.EdgewiseError):
        ew.load(index, names=["w"])
    ew.load(index)


def array_seeds(path):
    seeds = []
    for descr, shape in [("<f4", (2, 3)), (">i2", ()), ("|b1", (0, 2)), ([("a", "<f4", (2,))], ())]:
        header = repr({"descr": descr, "fortran_order": False, "shape": shape})
        seeds.append(joined(header.encode(), b"\xf0" * 24))
    entries = {"x.npy": pack_array(seeds[0]), "arr_0.npy": pack_array(seeds[1])}
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
    return [*seeds, *entries.values(), *(zipped(entries, method) for method in methods)]


def pack_array(data):
    header, found, elements = data.partition(SEPARATOR)
    if not found:
        return data
    return b"\x93NUMPY\x02\x00" + len(header).to_bytes(4, "little") + header + elements


def read_array(data, path):
    path.write_bytes(pack_array(data))
    for _, array in arrays.read_arrays(str(path)):
        ew.Spec(array.shape, array.dtype)


def module_seeds(path):
    texts = [file.read_text(encoding="utf-8") for file in sorted(TESTS.glob("**/*.mlir"))]
    parts = [part for text in texts for part in text.split("// -----")]
    return [re.sub(r"(?m)^\s*//.*\n", "", part).strip().encode() for part in parts]


def bytecode_seeds(path):
    seeds = []
    for text in module_seeds(path):
        with suppress(mlir.MLIRError, ValueError), new_context() as context:
            chlo.register_dialect(context)
            mlir.Module.parse(text).operation.write_bytecode(buffer := io.BytesIO())
            seeds += [buffer.getvalue(), artifact(mlir.Module.parse(text))]
    return seeds


def read_module(data, path):
    function = ew.import_stablehlo(data)._function
    read_ir(print_function(function).encode(), path)


READERS = {
    "ir": Reader(ir_seeds, read_ir),
    "arg": Reader(flag_seeds, read_flag),
    "ewx": Reader(export_seeds, read_export),
    "checkpoint": Reader(checkpoint_seeds, read_checkpoint),
    "index": Reader(index_seeds, read_index),
    "npy": Reader(array_seeds, read_array),
    "mlir": Reader(module_seeds, read_module),
    "mlirbc": Reader(bytecode_seeds, read_module),
}
