"""Past each limit of docs/limits.md the refusal is clear, and cheap in memory and time.

The cases run in a process of their own, which is this file as a script.
"""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from caps import OutOfTime, cap_memory, cap_time
from fuzz_readers.readers import joined, pack_array, pack_checkpoint, pack_export, zipped

import edgewise as ew
from edgewise.cli.arrays import read_arrays
from edgewise.cli.options import parse_spec
from edgewise.cli.text import read_text
from edgewise.ir.parser import parse_function
from edgewise.passes.canonicalize import canonicalize
from edgewise.passes.check_shapes import check_shapes

MEMORY, SECONDS = 2**27, 5
HUGE = 2**40
INDEX = "%i = constant {value = 0} : i64[]"


def file(data, size=None):
    Path("file").write_bytes(data)
    os.truncate("file", size or len(data))
    return "file"


def folded(*lines):
    """The ops that are left of lines whose last result is %r."""
    type = lines[-1].rpartition(":")[2]
    text = "\n".join([f"func @f() -> {type} {{", *lines, "return %r }"])
    return " ".join(op.kind.name for op in canonicalize(check_shapes(parse_function(text))).ops)


def ones(*shape):
    return f"%x = constant {{value = 1}} : f32{list(shape)}"


def convolution(rank):
    each, shape = [1] * (rank - 2), [1] * rank
    attrs = f"stride = {each}, dilation = {each}, spacing = {each}, padding = {each}"
    return folded(ones(*shape), f"%r = conv %x, %x {{{attrs}}} : f32{shape}")


def export(lines="", constant=b"", results='{"static": null}'):
    nesting = f'{{"arguments": [], "results": {results}}}'
    manifest = f'{{"format": "edgewise program", "version": 1, "nesting": {nesting}}}'
    program = f"func @f() -> () {{ {lines} return }}"
    return ew.load_program(file(pack_export(joined(manifest.encode(), program.encode(), constant))))


def checkpoint(shape, tree='["array", "w"]'):
    return ew.load(file(pack_checkpoint(joined([["w", "U8", shape]], tree.encode()))))


def npy(shape):
    return pack_array(
        joined(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode(), b"")
    )


def repeated_member():
    """One megabyte, which the archive's list of contents names a thousand times."""
    with zipfile.ZipFile("file", "w") as archive:
        archive.writestr("x.npy", npy((2**18,)) + bytes(2**20))
        archive.filelist *= 1000
    return "file"


def nested(depth, leaf=1.0):
    return [nested(depth - 1, leaf)] if depth else leaf


def holding_itself():
    twice = []
    twice += [twice, twice]
    return twice


def branches(x, depth):
    if depth == 0:
        rows = ew.IndexedSlices(np.ones(2) * x, np.arange(2))
        return ew.clip_by_global_norm(rows, 1.0)[1]  # Its loop is one level more.
    return ew.cond(x > 0, lambda: branches(x, depth - 1), lambda: x)


MANY_USES = "\n".join(f"%{i} = constant {{value = @c0}} : bool[{2**20}]" for i in range(500))
CASES = [
    # The size of text.
    (lambda: read_text(file(b"", 2**30 + 1)), "ParseError: file is over 1 GiB"),
    (lambda: parse_spec("1x" * 10**5 + "!"), "has over 1024 characters"),
    (lambda: ew.load(file((10**8 + 1).to_bytes(8, "little"), 2 * 10**8)), "header too large"),
    (lambda: read_arrays(file(b"\x93NUMPY\x02\x00\xff\xff\xff\xff")), "the limit is 10000"),
    # Nesting.
    (lambda: ew.parse("func @f(%x: f32[" + "(" * 10**6), "ParseError: this is nested over 64"),
    (lambda: ew.parse("func @f(%x: f32[" + "-" * 10**6), "ParseError: this is nested over 64"),
    (lambda: export("%0 = constant {value = " + "[" * 10**6), "nested over 64"),
    (lambda: export("while test() {" * 10**4), "nested over 64"),
    (lambda: export(results='{"static": ' + "[" * 65 + "1" + "]" * 65 + "}"), "nested over 64"),
    (lambda: export(results='{"type": "list", "items": [' * 65 + "0" + "]}" * 65), "over 64"),
    (lambda: export(results="[" * 10**6), "ParseError: file is damaged"),
    (lambda: checkpoint([1], '["list", [' * 65 + "0" + "]]" * 65), "nested over 64"),
    (lambda: read_arrays(file(npy("-" * 9000 + "1"))), "ParseError: file is not a sound"),
    (lambda: ew.save("file", nested(64)) or ew.load("file") == nested(64), "True"),
    (lambda: ew.save("file", nested(65)), "nested over 64"),
    (lambda: ew.save("file", holding_itself()), "holds itself"),
    (lambda: ew.trace(lambda x: nested(64, x), 1.0).save("file") or "saved", "saved"),
    (lambda: ew.trace(lambda x: nested(65, x), 1.0).save("file"), "nested over 64"),
    (lambda: ew.trace(lambda x: branches(x, 65), 1.0), "nested over 64 deep"),
    (lambda: ew.trace(lambda x: branches(x, 64), 1.0).save("file"), "cannot export to file"),
    # Rank.
    (lambda: ew.asarray(holding_itself()), "ShapeError: this list holds itself"),
    (lambda: ew.abs(holding_itself()), "ShapeError: this list holds itself"),
    (lambda: ew.trace(lambda x: x + nested(33), 1.0), "over 32 axes"),
    (lambda: folded(ones(*[1] * 33), "%r = neg %x : f32[]"), "no array has this shape"),
    (lambda: parse_spec("1x" * 33 + "f32"), "over 32 axes"),
    (lambda: checkpoint([1] * 33), "over 32 axes"),
    (lambda: read_arrays(file(npy((1,) * 33))), "over 32 axes"),
    (lambda: ew.trace(lambda x: ew.tensordot(x, x, axes=0), ew.Spec([1] * 17, "f4")), "32 axes"),
    # Integers.
    (lambda: export("%0 = dim {size = " + "9" * 10**6 + "} : i64[]"), "not a 64-bit integer"),
    (lambda: export("%0 = constant {value = " + "9" * 10**6 + "} : i64[]"), "not a constant"),
    (lambda: checkpoint([1], '["plain", ' + "9" * 10**6 + "]"), "ParseError: file is damaged"),
    (lambda: ew.save("file", 10**5000), "TraceError: save cannot write"),
    # Declared sizes.
    (lambda: parse_spec(f"f32[{2**48 + 1}]"), "over 2**48 elements"),
    (lambda: ew.trace(lambda x: x @ x.T, ew.Spec((HUGE, 1), "f4")), "over 2**48 elements"),
    (lambda: ew.trace(lambda x: ew.concat([x, x]), ew.Spec(2**48, "f4")), "over 2**48 elements"),
    (lambda: checkpoint([0, HUGE, 2**20]), "over 2**48 elements"),
    (lambda: checkpoint([0, 2**63]), "ParseError: file"),
    (lambda: checkpoint([HUGE]), "ParseError: file is not a whole"),
    (lambda: checkpoint([2**16], json.dumps(["list", [["array", "w"]] * 10**4])), "names it twice"),
    (lambda: read_arrays(file(npy((HUGE,)))), "ParseError: file is cut short"),
    (lambda: read_arrays(repeated_member()), "its entries claim more than"),
    (lambda: read_arrays(file(zipped({"x.npy": npy(())}, zipfile.ZIP_BZIP2))), "is compressed"),
    (lambda: export(f"%0 = constant {{value = @c0}} : i8[{HUGE}]", b"12"), "not a constant"),
    (lambda: export(MANY_USES, bytes(2**20)), "<Program f()>"),
    # What is only declared is accepted, and never built.
    (lambda: export(ones(HUGE)), "<Program f()>"),
    (lambda: folded(ones(HUGE), f"%r = exp %x : f32[{HUGE}]"), "'constant'"),
    (lambda: folded(ones(HUGE), "%r = sum %x {axes = [0]} : f32[]"), "constant sum"),
    (lambda: folded(ones(0, HUGE), "%r = sum %x {axes = [0, 1]} : f32[]"), "'constant'"),
    (
        lambda: folded(ones(0, HUGE), INDEX, "%r = gather %x, %i, %i {axes = [0, 1]} : f32[]"),
        "gather",
    ),
    (lambda: convolution(32), "constant conv"),
]


def outcome(case):
    cap_time(SECONDS)
    try:
        return repr(case())
    except (MemoryError, RecursionError, OutOfTime) as error:
        return repr(error)
    except Exception as error:
        return f"{type(error).__name__}: {getattr(error, 'message', error)}"
    finally:
        cap_time(0)


def test_each_limit(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    done = subprocess.run(
        [sys.executable, "-P", __file__], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    found = zip(CASES, json.loads(done.stdout), strict=True)
    wrong = {case.__code__.co_firstlineno: got for (case, words), got in found if words not in got}
    assert wrong == {}


if __name__ == "__main__":
    ew.trace(ew.abs, ew.asarray(np.ones(1))).save("file")  # jax starts before the cap.
    cap_memory(MEMORY)
    print(json.dumps([outcome(case) for case, _ in CASES]))
