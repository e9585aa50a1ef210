"""save and load: whole trees, other tools' files, damage and interruption."""

import collections
import errno
import json
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import edgewise as ew
from edgewise.ir import dtypes

Layer = collections.namedtuple("Layer", "w b")
W = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_every_type_and_layout_comes_back_bit_for_bit(path):
    noise = np.random.default_rng(0).bytes(96)
    tree = {d.name: np.frombuffer(noise, d) for d in dtypes.NUMBER}
    tree |= {"bool": W > 2, "transposed": W.T, "strided": W[:, ::2], "empty": W[:0]}
    tree |= {"scalar": np.float16(2), "complex": np.array(1j), "big-endian": W.astype(">f4")}
    ew.save(path, tree)
    loaded = ew.load(path)
    assert list(loaded) == list(tree)
    for name, x in (tree | {"big-endian": W}).items():
        got = np.asarray(loaded[name])
        assert isinstance(loaded[name], ew.Array)
        assert (got.shape, got.dtype, got.tobytes()) == (x.shape, x.dtype, x.tobytes()), name


def test_containers_and_plain_values(path):
    plain = [None, True, 3, 2**70, 0.1, float("inf"), "text", (), {}, {1: 2, "1": 3}]
    tree = {"plain": plain, "a.b": W, "a": {"b": W + 1}, "__metadata__": W, "layer": Layer(W, None)}
    ew.save(path, collections.OrderedDict(tree), metadata={"note": "first"})
    loaded = ew.load(path)
    assert type(loaded) is collections.OrderedDict
    assert repr(loaded["plain"]) == repr(plain)
    np.testing.assert_array_equal([loaded["a.b"], loaded["a"]["b"]], [W, W + 1])
    np.testing.assert_array_equal(loaded["layer"].w, W)
    assert type(ew.load(path, tree)["layer"]) is Layer
    with safetensors.safe_open(path, "numpy") as file:
        assert (file.metadata()["note"], file.metadata()["edgewise.format"]) == ("first", "1")
        np.testing.assert_array_equal(file.get_tensor("layer.w"), W)


def test_like_gives_the_types_of_plain_values_and_not_the_values(path):
    ew.save(path, {"done": True, "phase": "tuning", "epoch": 3})
    like = {"epoch": 0, "phase": "", "done": False}
    assert ew.load(path, like) == {"epoch": 3, "phase": "tuning", "done": True}


def test_a_resumed_run_continues_bit_for_bit(path):
    optimizer = ew.optim.Adamax(ew.optim.CosineDecay(0.1, 20), global_clipnorm=1)
    step = ew.jit(lambda *carry: optimizer.minimize(lambda p: np.sin(p.w * p.b).sum(), *carry)[:2])
    params = Layer(W, W.astype("bfloat16"))
    carry = params, optimizer.init(params)
    for _ in range(5):
        carry = step(*carry)
    ew.save(path, carry)
    resumed = ew.load(path)
    assert type(resumed[1]) is ew.optim.AdamaxState
    resumed = ew.load(path, like=carry)
    for _ in range(5):
        carry, resumed = step(*carry), step(*resumed)
    assert resumed[1].step.item() == 10
    for got, want in zip([*resumed[0], *resumed[1].m], [*carry[0], *carry[1].m], strict=True):
        assert np.asarray(got).tobytes() == np.asarray(want).tobytes()


def test_another_tools_file(path):
    safetensors.numpy.save_file({"net.w": W, "net.b": W[0]}, path, {"format": "pt"})
    assert {k: x.shape for k, x in ew.load(path).items()} == {"net.w": (2, 3), "net.b": (3,)}
    np.testing.assert_array_equal(ew.load(path, {"net": Layer(W, W[0])})["net"].b, W[0])
    with pytest.raises(ew.ShapeError, match=r"model\.safetensors: entry net\.b is not in like"):
        ew.load(path, {"net.w": W})


@pytest.mark.parametrize(
    ("like", "error", "words"),
    [
        ({"w": W.T, "b": [W[0]]}, ew.ShapeError, r"w is f32\[2,3\], but like has f32\[3,2\]"),
        ({"w": W[0], "b": [W[0]]}, ew.ShapeError, "w is f32"),
        ({"w": W, "b": [np.ones(3)]}, ew.DTypeError, r"b.0 is f32\[3\], but like has f64\[3\]"),
        ({"w": W}, ew.ShapeError, "b is not in like"),
        ({"w": W, "b": [W[0], W[0]]}, ew.ShapeError, "b.1 is missing"),
        ({"w": W, "b": W}, ew.DTypeError, "b is a value of type list, but like has an array"),
        ({"w": ew.Spec(("n", 3), "f32"), "b": [ew.Spec("n", "f32")]}, ew.ShapeError, "b.0 is"),
    ],
)
def test_mismatch_names_the_file_and_the_entry(path, like, error, words):
    ew.save(path, {"w": W, "b": [W[0]]})
    fitting = {"w": ew.Spec((None, "n"), "float32"), "b": [ew.Spec("n", "float32")]}
    assert ew.load(path, fitting)["w"].shape == (2, 3)
    with pytest.raises(error, match=rf"model\.safetensors: entry {words}"):
        ew.load(path, like)


def test_truncated_and_foreign_files(path):
    ew.save(path, {"w": W})
    whole = path.read_bytes()
    for data in [*(whole[:n] for n in range(len(whole))), pickle.dumps({"w": W}), b"PK" * 99]:
        path.write_bytes(data)
        with pytest.raises(ew.ParseError, match=r"model\.safetensors is not a whole safetensors"):
            ew.load(path)


@pytest.mark.parametrize(
    ("old", "new", "entry"),
    [
        (W.tobytes(), (-W).tobytes(), "w"),
        (b"12345", b"12346", "edgewise.tree"),
        (b'"F32"', b'"I32"', "b"),
        (b"[2,3]", b"[3,2]", "b"),
    ],
    ids=["an array", "a number", "a type", "a shape"],
)
def test_damaged_data(path, old, new, entry):
    ew.save(path, {"b": W + 9, "w": W, "epoch": 12345})
    path.write_bytes(path.read_bytes().replace(old, new))
    for like in (None, {"b": W, "w": W, "epoch": 0}):
        with pytest.raises(ew.ParseError, match=f"entry {entry} does not match its checksum"):
            ew.load(path, like)


def test_a_missing_file_in_a_folder_that_is_gone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(ew.EdgewiseError, match="cannot read model"):
        ew.load("model")


@pytest.mark.parametrize(
    ("version", "tree", "words"),
    [
        ("3", '["array", "w"]', "has format 3"),
        ("1", '["array", "gone"]', "no entry gone"),
        ("1", '["complex", "w"]', "does not describe a tree"),
        ("1", '["os.system", []]', "does not describe a tree"),
        ("1", '["namedtuple", [], [], "not a name"]', "does not describe a tree"),
        ("1", '["dict", [["plain", 1], ["plain", 2]], ["a", "a"]]', "does not describe a tree"),
        ("1", '["namedtuple", [["plain", 1], ["plain", 2]], ["fi", "\ufb01"], "T"]', "a tree"),
        ("1", "[" * 9999, "does not describe a tree"),
    ],
    ids=range(8),
)
def test_damaged_header(path, version, tree, words):
    safetensors.numpy.save_file({"w": W}, path, {"edgewise.format": version, "edgewise.tree": tree})
    with pytest.raises(ew.ParseError, match=rf"model\.safetensors .*{words}"):
        ew.load(path)


def test_the_bytes_are_those_that_safetensors_would_write(path):
    """Up to the order of its metadata. The long arrays are written in several pieces."""
    long = np.arange(600_000, dtype=np.float32).reshape(1000, 600)
    tree = {"é": W > 2, "t": long.T, "half": long.astype("bfloat16")[::-1], "z": W * 1j, "d": W[:0]}
    ew.save(path, tree)
    plain = {name: np.ascontiguousarray(x) for name, x in tree.items()}
    plain["z"] = np.stack([0 * W, W], axis=-1)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    ours, theirs = path.read_bytes(), safetensors.numpy.save(plain, metadata)
    start = 8 + int.from_bytes(theirs[:8], "little")
    assert (ours[:8], ours[start:]) == (theirs[:8], theirs[start:])
    assert json.loads(ours[8:start]) == json.loads(theirs[8:start])
    texts = [f"{k} {x.dtype} {list(x.shape)}".encode() + x.tobytes() for k, x in plain.items()]
    sums = [zlib.crc32(x) for x in [metadata["edgewise.tree"].encode(), *sorted(texts)]]
    assert metadata["edgewise.crc32"] == " ".join(f"{x:08x}" for x in sums)


def test_saving_into_a_pipe(path):
    ew.save(path, {"w": W})
    out, into = os.pipe()
    with open(out, "rb") as pipe:
        with open(into, "wb"):
            ew.save(f"/dev/fd/{into}", {"w": W})
        assert pipe.read() == path.read_bytes()


def test_a_file_that_is_replaced_while_it_is_opened(path, monkeypatch):
    ew.save(path, {"w": W})
    safe_open = safetensors.safe_open

    def after_a_save(*args, **options):
        ew.save(path, {"other": W.T})
        return safe_open(*args, **options)

    monkeypatch.setattr(safetensors, "safe_open", after_a_save)
    np.testing.assert_array_equal(ew.load(path)["w"], W)


def test_saving_and_loading_never_hold_the_tree(path):
    """tracemalloc sees NumPy's memory and Python's. test/load measures the whole process."""
    x = np.ones((1024, 1024), np.float32)
    kinds = [x, x.T, x.astype(">f4"), x.view(np.complex64), ew.asarray(x)]
    tree = kinds * 2
    ew.save(path, W)
    # jax lets go of what it has copied only at its next call, so loading holds two.
    for action, held in [(lambda: ew.save(path, tree), 1), (lambda: ew.load(path), 2)]:
        tracemalloc.start()
        try:
            action()
            assert tracemalloc.get_traced_memory()[1] < (held + 1) * x.nbytes
        finally:
            tracemalloc.stop()


def test_a_refused_save_changes_nothing(path):
    ew.save(path, W)
    before = path.read_bytes()
    refused = [({"f": abs}, None), ({(1, 2): W}, None), (W, {"epoch": 3}), (W, {"a": "\udcff"})]
    for tree, metadata in refused:
        with pytest.raises(ew.EdgewiseError):
            ew.save(path, tree, metadata=metadata)
    with pytest.raises(FileNotFoundError, match="nowhere/model"):
        ew.save(path.parent / "nowhere" / "model", W)
    with pytest.raises(FileNotFoundError) as caught:
        ew.load(path.parent / "absent")
    assert isinstance(caught.value, ew.EdgewiseError) and caught.value.errno == errno.ENOENT
    with pytest.raises(ew.TraceError, match="not a path"):
        ew.load("a\0b")
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_kill_while_writing_leaves_the_old_file(path):
    """The limit on file size makes the kernel kill the writer part of the way through."""
    ew.save(path, W)
    script = f"""
import resource, signal, numpy, edgewise
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
edgewise.save({str(path)!r}, numpy.ones(1 << 20))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGXFSZ
    np.testing.assert_array_equal(ew.load(path), W)
