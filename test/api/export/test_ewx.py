"""Programs go into `.ewx` and `.mlir` files and come back, and bad files are refused."""

import collections
import hashlib
import json
import os
import struct
import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest

import edgewise as ew

Picked = collections.namedtuple("Picked", ["label", "score"])
W = np.arange(12, dtype=np.float32).reshape(4, 3) % 5 - 2


def pick(x):
    score, label = ew.max_with_index(x @ W, axis=1)
    return Picked(label, score)


@pytest.fixture
def saved(tmp_path):
    ew.trace(pick, ew.Spec(("batch", 4), "float32")).save(tmp_path / "pick.ewx")
    return tmp_path / "pick.ewx"


def again(program, folder):
    program.save(folder / "again.ewx")
    return ew.load_program(folder / "again.ewx")


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, changes=(), manifest=(), *, sums=True, compression=zipfile.ZIP_STORED):
    """An archive that is sound as a ZIP file. A change to None removes the entry."""
    entries = entries_of(path) | dict(changes)
    entries = {name: data for name, data in entries.items() if data is not None}
    if "manifest.json" not in dict(changes):
        described = json.loads(entries.pop("manifest.json"))
        if sums:
            described["sha256"] = {n: hashlib.sha256(x).hexdigest() for n, x in entries.items()}
        entries["manifest.json"] = json.dumps(described | dict(manifest))
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)


def refusal(path):
    with pytest.raises(ew.ParseError) as caught:
        ew.load_program(path)
    assert path.name in caught.value.message and caught.value.hint
    return caught.value.message


@pytest.mark.parametrize("batch", [0, 1, 7])
def test_a_loaded_program_computes_for_any_batch(saved, backend, batch):
    x = np.random.default_rng(0).integers(-9, 9, (batch, 4)).astype(np.float32)
    found = ew.load_program(saved).compile(backend)(x)
    np.testing.assert_array_equal(found.label, (x @ W).argmax(1), strict=True)
    np.testing.assert_array_equal(found.score, (x @ W).max(1), strict=True)


def test_the_ir_is_the_same_and_saving_again_gives_the_same_ir_and_constants(saved, tmp_path):
    program = ew.load_program(saved)
    assert str(program) == str(ew.trace(pick, ew.Spec(("batch", 4), "float32")))
    program.save(tmp_path / "second.ewx")
    program.save(tmp_path / "third.ewx")
    assert (tmp_path / "second.ewx").read_bytes() == (tmp_path / "third.ewx").read_bytes()
    entries = entries_of(tmp_path / "second.ewx")
    assert entries["constants/c0"] == W.tobytes() and b"@c0" in entries["program.ewir"]


def test_constants_of_every_type_keep_their_bits(tmp_path):
    names = ["int8", "uint64", "float16", ml_dtypes.bfloat16, "float32", "float64", "complex64"]
    raw = np.random.default_rng(0).integers(0, 256, 96, np.uint8)
    raw[:8] = 255  # A negative NaN with a payload.
    arrays = [raw.view(name) for name in names]
    arrays += [x[:1] for x in arrays] + [raw > 99, np.zeros((0, 2)), raw.reshape(8, 12).T]
    found = again(ew.trace(lambda: arrays), tmp_path).compile("reference")()
    for got, wanted in zip(map(np.asarray, found), arrays, strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (
            wanted.dtype,
            wanted.shape,
            wanted.tobytes(),
        )


def test_nesting_and_static_arguments_come_back(tmp_path):
    def fn(tree, k, how, mode):
        first, (second,) = tree[3], tree["a b", 1.5]
        ordered = collections.OrderedDict(z=how(first) * k, a=None)
        return [ordered, (second, mode, True), ew.IndexedSlices(first, second)]

    tree = {3: np.float32(2), ("a b", 1.5): [np.int8(5)]}
    program = ew.trace(fn, tree, 4, np.negative, "é", static_argnames=["k", "how"])
    call = again(program, tmp_path).compile("reference")
    ordered, rest, slices = call(dict(reversed(tree.items())), k=4)
    assert type(ordered) is collections.OrderedDict and list(ordered.items()) == [
        ("z", -8),
        ("a", None),
    ]
    assert rest == (5, "é", True) and type(slices) is ew.IndexedSlices
    with pytest.raises(ew.TraceError, match="argument k must be 4"):
        call(tree, k=5)


def test_a_namedtuple_is_rebuilt_without_its_class(saved):
    rewritten = entries_of(saved)["manifest.json"]
    assert Picked.__module__.encode() not in rewritten.replace(b"test_ewx.py", b"")
    found = ew.load_program(saved).compile("reference")(np.ones((1, 4), np.float32))
    assert type(found) is not Picked and found._fields == Picked._fields


def test_a_training_step_keeps_its_state_type(tmp_path):
    optimizer, w = ew.optim.Adamax(0.5), np.float32([1, -2])
    state = ew.optim.AdamaxState(np.int64(0), w * 0, w * 0)
    step = ew.trace(lambda w, s: optimizer.minimize(lambda w: (w * w).sum(), w, s), w, state)
    w, state, loss = again(step, tmp_path).compile("reference")(w, state)
    assert type(state) is ew.optim.AdamaxState and (state.step, loss) == (1, 5)
    np.testing.assert_allclose(w, [0.5, -1.5], rtol=1e-6)


def test_checks_and_constraints_keep_their_line(tmp_path, backend):
    def fn(x, i):
        return x[i] + x.max()

    line = fn.__code__.co_firstlineno + 1
    call = again(ew.trace(fn, ew.Spec("n", "float32"), 0), tmp_path).compile(backend)
    with pytest.raises(ew.BoundsError, match=f"test_ewx.py:{line}: index 5"):
        call(np.float32([1, 2]), 5)
    with pytest.raises(ew.ShapeError, match=f"test_ewx.py:{line}: .* empty"):
        call(np.float32([]), 0)


@pytest.mark.parametrize(
    ("args", "error"),
    [
        ([np.ones(4, np.float32)], ew.ShapeError),
        ([np.ones((2, 5), np.float32)], ew.ShapeError),
        ([np.ones((2, 4))], ew.DTypeError),
        (["text"], ew.DTypeError),
        ([], ew.TraceError),
        ([np.ones((2, 4), np.float32)] * 2, ew.TraceError),
    ],
)
def test_a_wrong_argument_is_refused(saved, backend, args, error):
    with pytest.raises(error, match=r"argument x|arguments \(x\)"):
        ew.load_program(saved).compile(backend)(*args)


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in [*range(0, len(whole), 37), len(whole) - 1]:
        saved.write_bytes(whole[:length])
        assert length < 4 or "cut short" in refusal(saved)
    saved.write_bytes(b"")
    assert "is empty" in refusal(saved)


def test_a_flipped_bit_is_refused_or_changes_nothing(saved):
    whole, text = saved.read_bytes(), str(ew.load_program(saved))
    directory = whole.index(b"PK\x01\x02")
    for position in [*range(60), *range(60, directory, 13), *range(directory, len(whole))]:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        saved.write_bytes(damaged)
        try:
            assert str(ew.load_program(saved)) == text
        except ew.ParseError as error:
            assert saved.name in error.message


def test_declared_sizes_are_not_believed(saved):
    damaged = bytearray(saved.read_bytes())
    struct.pack_into("<II", damaged, damaged.index(b"PK\x01\x02") + 20, 2**31, 2**31)
    saved.write_bytes(damaged)
    assert "claim more than" in refusal(saved)


def nested(results, arguments=(["x", "array"],)):
    return {"manifest": {"nesting": {"arguments": arguments, "results": results}}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"manifest": {"version": 3, "written_by": "edgewise 9.0"}}, "format 3, from edgewise 9.0"),
        ({"manifest": {"version": "1"}}, "not a format version"),
        ({"manifest": {"format": "other"}}, "not an edgewise export"),
        ({"manifest": {"sha256": []}}, "does not list program.ewir"),
        ({"changes": {"manifest.json": None}}, "no manifest.json"),
        ({"changes": {"manifest.json": "[" * 10**5}}, "damaged"),
        ({"changes": {"manifest.json": b"\xff{"}}, "damaged"),
        ({"changes": {"constants/c0": None}, "sums": False}, "constants/c0 is missing"),
        ({"changes": {"constants/c0": bytes(48)}, "sums": False}, "does not match its checksum"),
        ({"changes": {"constants/c0": bytes(44)}}, "not a constant of type f32[4,3]"),
        ({"changes": {"constants/c0": None}}, "unknown stored constant"),
        ({"changes": {"program.ewir": b"func @f() -> () { quantize"}}, "unknown op 'quantize'"),
        ({"changes": {"program.ewir": b"\xff"}}, "damaged"),
        ({"compression": zipfile.ZIP_DEFLATED}, "is compressed"),
        ({"manifest": {"nesting": None}}, "nested"),
        (nested("array"), "does not fit the program"),
        (nested("array", [1]), "not an argument"),
        (nested({"type": "os.system", "items": []}), "not a nesting"),
        (nested({"type": "dict", "keys": [1, 1], "items": ["array"] * 2}), "not a nesting"),
        (nested({"type": "dict", "keys": [{}], "items": ["array"]}), "not a key"),
        (nested({"type": "namedtuple", "name": "a()", "fields": [], "items": []}), "identifiers"),
    ],
)
def test_a_wrong_archive_names_its_fault(saved, change, words):
    rewrite(saved, **change)
    assert words in refusal(saved)


def test_unknown_keys_and_entries_are_ignored(saved):
    text = str(ew.load_program(saved))
    rewrite(saved, {"notes.txt": b"later"}, {"later": 1})
    assert str(ew.load_program(saved)) == text


def test_other_files_and_paths(tmp_path):
    for path, kind in [(tmp_path / "missing.ewx", FileNotFoundError), (tmp_path, OSError)]:
        with pytest.raises(kind, match=f"cannot read .*{path.name}") as caught:
            ew.load_program(path)
        assert isinstance(caught.value, ew.EdgewiseError)
    with pytest.raises(ew.TraceError, match="named like IR text"):
        ew.trace(np.negative, 1.0).save(tmp_path / "a.ewir")
    (tmp_path / "text.ewx").write_text("ewir 1")
    assert "not an edgewise export" in refusal(tmp_path / "text.ewx")
    with pytest.raises(ew.TraceError, match="not a path"):
        ew.load_program(3)
    with pytest.raises(ew.EdgewiseError, match=r"cannot write .*a\.ewx"):
        ew.trace(np.negative, 1.0).save(tmp_path / "missing" / "a.ewx")


@pytest.mark.parametrize("name", ["pick.ewx", "pick.mlir"])
def test_a_failed_export_leaves_the_old_files_whole(tmp_path, monkeypatch, name):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    ew.trace(np.negative, 1.0).save(tmp_path / name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ew.EdgewiseError, match="No space"):
        ew.trace(np.exp, np.ones(3)).save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_key_that_cannot_be_saved_leaves_the_old_file_whole(saved):
    before = saved.read_bytes()
    with pytest.raises(ew.TraceError, match="cannot save the dict key"):
        ew.trace(lambda x: {sys: x}, 1.0).save(saved)
    assert saved.read_bytes() == before and len(list(saved.parent.iterdir())) == 1


def test_mlir_comes_with_a_manifest(tmp_path):
    def fn(tables, i):
        return {"row": (tables["a"] + tables["b"])[i], "top": ew.top_k(tables["a"], 2, 0)[1]}

    table = ew.Spec(("rows", 3), "bfloat16")
    ew.trace(fn, {"b": table, "a": table}, ew.Spec((), "int32")).save(tmp_path / "fn.mlir")
    text, manifest = (
        (tmp_path / "fn.mlir").read_text(),
        json.loads((tmp_path / "fn.json").read_text()),
    )
    assert "func.func @main(%arg0: tensor<?x3xbf16>" in text and "tensor<3xi64>) {" in text
    assert "axis 0 of tables.a must be rows = {0}, but is {1}" in text
    assert manifest["arguments"] == [
        {"name": "tables.b", "dtype": "bfloat16", "shape": ["rows", 3]},
        {"name": "tables.a", "dtype": "bfloat16", "shape": ["rows", 3]},
        {"name": "i", "dtype": "int32", "shape": []},
    ]
    assert [(x["name"], x["shape"]) for x in manifest["results"]] == [
        ("result.row", [3]),
        ("result.top", [2, 3]),
    ]
    assert "rows >= 2" in [x["require"] for x in manifest["constraints"]]
    assert manifest["status"]["result"] == 2
    assert [(x["code"], x["error"]) for x in manifest["status"]["checks"]] == [(1, "BoundsError")]


def test_the_artifact_has_the_pinned_version(saved):
    entries = entries_of(saved)
    assert b"StableHLO_v1.9.0" in entries["module.mlirbc"][:40]
    assert json.loads(entries["manifest.json"])["status"] is None


def test_no_file_of_another_kind_is_replaced(tmp_path):
    program = ew.trace(np.negative, 1.0)
    for name in ["model.json", "model.safetensors", "model.ewx"]:
        (tmp_path / name).write_text('{"rate": 1}')
    for save, name in [
        (program.save, "model.mlir"),
        (program.save, "model.safetensors"),
        (lambda path: ew.save(path, W), "model.ewx"),
    ]:
        with pytest.raises(ew.TraceError, match=r"is no manifest|is named like"):
            save(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"rate": 1}'] * 3
    for _ in range(2):
        program.save(tmp_path / "other.mlir")
