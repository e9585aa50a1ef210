"""Dataclasses, Mappings and registered classes in checkpoints and exports."""

import dataclasses
import enum
import json
import pickle
import sys
import zipfile
from collections.abc import Mapping

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from user_classes import MAKERS, STATIC, Layer, Plain, as_lists, w_and_b

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")
W, B = np.float32([1, 2]), np.float32([3, 4])


@pytest.fixture(params=MAKERS)
def params(request):
    return MAKERS[request.param](w=W, b=B)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "params.safetensors"


def metadata_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json"))


def doubled(tree):
    return ew.tree.map(lambda x: x * 2, tree)


def is_stored_as_dict(x):
    return isinstance(x, Mapping) or type(x).__name__ == "Boxed"


def test_a_checkpoint(params, path):
    ew.save(path, {"p": params})
    assert safetensors.numpy.load_file(path).keys() == {"p.w", "p.b"}
    assert metadata_of(path)["edgewise.format"] == ("1" if is_stored_as_dict(params) else "2")
    found = ew.load(path, {"p": doubled(params)})["p"]
    assert type(found) is type(params) and as_lists(found) == [[1, 2], [3, 4]]
    assert ew.tree.flatten(found)[1] == ew.tree.flatten(params)[1]
    alone = ew.load(path)["p"]
    assert type(alone).__name__ == ("dict" if is_stored_as_dict(params) else type(params).__name__)
    assert as_lists(alone) == [[1, 2], [3, 4]] and type(w_and_b(alone)[0]) is type(ew.asarray(W))


def test_a_dict_or_another_tools_file_loads_into_any_like(params, path):
    for write in (ew.save, lambda path, x: safetensors.numpy.save_file(x, path)):
        write(path, {"w": B, "b": W})
        found = ew.load(path, params)
        assert type(found) is type(params) and as_lists(found) == [[3, 4], [1, 2]]


def test_plain_static_fields_are_saved_and_code_is_only_named(path):
    ew.save(path, Layer(W, B, name="first", heads=1))
    alone = ew.load(path)
    assert (alone.name, alone.heads, alone.use_bias) == ("first", 1, True)
    assert repr(alone.activation) == "<tanh, which was not saved>"
    assert ew.tree.flatten(alone)[1].paths == ("w", "b")
    ew.save(path, alone)
    found = ew.load(path, Layer(B, B))
    assert dataclasses.astuple(found)[2:] == ("first", np.tanh, np.float32, 1, True)
    with pytest.raises(ew.DTypeError, match="entry activation was tanh, but like has exp"):
        ew.load(path, Layer(W, B, activation=np.exp))


def test_an_enum_must_match_and_state_is_not_dropped_unasked(path):
    phase = enum.IntEnum("Phase", "WARM TRAIN")
    ew.save(path, Plain(W, phase.TRAIN))
    assert ew.load(path, Plain(B, phase.TRAIN)).b is phase.TRAIN
    with pytest.raises(ew.DTypeError, match=r"was Phase\.TRAIN, but like has Phase\.WARM"):
        ew.load(path, Plain(W, phase.WARM))
    with pytest.raises(ew.TraceError, match="cannot write b, which is a Generator"):
        ew.save(path, Plain(W, np.random.default_rng(0)))


def test_a_static_array_and_a_static_config_are_saved(path):
    kind = dataclasses.make_dataclass("M", [("fixed", object, dataclasses.field(metadata=STATIC))])
    ew.save(path, kind(Plain(W, (1, 2))))
    for found in (ew.load(path), ew.load(path, kind(Plain(B, (0, 0))))):
        assert (found.fixed.w.tolist(), found.fixed.b) == ([1, 2], (1, 2))


def test_an_optimizers_state_resumes(path):
    optimizer, params = ew.optim.Adam(0.1), Layer(W.astype(np.float16), B)
    start = params, optimizer.init(params)
    first = optimizer.update(params, params, start[1])
    ew.save(path, first)
    loaded = ew.load(path, start)
    ends = [optimizer.update(p, params, state) for p, state in (first, loaded)]
    assert all(ew.tree.leaves(ew.tree.map(np.array_equal, *ends)))


def test_an_export(params, tmp_path):
    program = ew.trace(doubled, params)
    assert type(program.compile()(params)) is type(params)
    program.save(path := tmp_path / "doubled.ewx")
    manifest = manifest_of(path)
    assert [x["name"] for x in manifest["arguments"]] == ["tree.w", "tree.b"]
    assert (manifest["version"] == 1) == isinstance(params, Mapping)
    for loaded in (ew.load_program(path), pickle.loads(pickle.dumps(program))):
        run = loaded.compile()
        assert as_lists(run(run(params))) == [[4, 8], [12, 16]]


def test_an_export_checks_static_fields_that_are_given(tmp_path):
    specs = ew.tree.map(lambda _: ew.Spec(("n",), "float32"), Layer(W, B, heads=1))
    ew.trace(lambda layer: layer(1.0), specs).save(tmp_path / "layer.ewx")
    run = ew.load_program(tmp_path / "layer.ewx").compile()
    np.testing.assert_allclose(run({"w": W, "b": B}), np.tanh([[4, 6]]), 1e-6)
    with pytest.raises(ew.TraceError, match=r"layer\.heads must be 1, but is 2"):
        run(Layer(W, B))
    with pytest.raises(ew.TraceError, match=r"layer\.activation must be <tanh"):
        run(Layer(W, B, heads=1, activation=np.exp))


DAMAGED = [
    ("P", ["w", "w"], []),
    ("P", ["w"], []),
    ("P", ["w", "__class__"], []),
    ("P", ["w", "b=print(1)"], []),
    ("P", ["w", "lambda"], []),
    ("P", ["fi", "\ufb01"], []),
    ("P", ["w", 1], []),
    ("P", "wb", []),
    ("P", ["w", "b"], ["c"]),
    ("P", ["w", "b"], None),
    (None, ["w", "b"], []),
    ("\0", ["w", "b"], []),
]


def with_tree(path, name, fields, static):
    tree = ["dataclass", [["array", "w"], ["array", "b"]], fields, name, static]
    metadata = {"edgewise.format": "2", "edgewise.tree": json.dumps(tree)}
    safetensors.numpy.save_file({"w": W, "b": B}, path, metadata)
    return path


@pytest.mark.parametrize(("name", "fields", "static"), DAMAGED)
def test_damaged_nesting(name, fields, static, path, tmp_path):
    with pytest.raises(ew.ParseError, match="is damaged"):
        ew.load(with_tree(path, name, fields, static))
    ew.trace(doubled, Plain(W, B)).save(good := tmp_path / "good.ewx")
    manifest = manifest_of(good)
    manifest["nesting"]["results"] |= {"name": name, "fields": fields, "marked": static}
    with zipfile.ZipFile(good) as old, zipfile.ZipFile(bad := tmp_path / "bad.ewx", "w") as new:
        for entry in old.namelist():
            new.writestr(
                entry, old.read(entry) if entry in manifest["sha256"] else json.dumps(manifest)
            )
    with pytest.raises(ew.ParseError, match="is damaged"):
        ew.load_program(bad)


def test_a_name_in_a_file_imports_nothing(path, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    found = ew.load(with_tree(path, "colorsys.Plain", ["w", "b"], []))
    assert as_lists(found) == [[1, 2], [3, 4]] and "colorsys" not in sys.modules


def test_a_dataclass_that_a_file_has_made_can_be_pickled(path):
    kind = dataclasses.make_dataclass(
        "Attention", ["w", ("heads", int, dataclasses.field(metadata=STATIC))]
    )
    ew.save(path, kind(W, 2))
    again = pickle.loads(pickle.dumps(ew.load(path)))
    assert type(again).__name__ == "Attention" and again.heads == 2
    assert [x.tolist() for x in ew.tree.leaves(again)] == [[1, 2]]
