"""load: sharded checkpoints, chosen names and float8."""

import collections
import errno
import json

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub.serialization import split_state_dict_into_shards_factory

import edgewise as ew

Layer = collections.namedtuple("Layer", "w b")
W = np.arange(6, dtype=np.float32).reshape(2, 3)
TENSORS = {"layers.0.w": W, "layers.0.b": W[0], "layers.1.w": W + 1, "layers.1.b": W[1], "head": -W}
FIRST, SECOND, THIRD = (f"model-0000{i}-of-00003.safetensors" for i in (1, 2, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def index(tmp_path):
    """Split and named as Hugging Face does it."""
    split = split_state_dict_into_shards_factory(
        TENSORS,
        get_storage_size=lambda x: x.nbytes,
        filename_pattern="model{suffix}.safetensors",
        max_shard_size=36,
    )
    for shard, names in split.filename_to_tensors.items():
        safetensors.numpy.save_file({name: TENSORS[name] for name in names}, tmp_path / shard)
    index = tmp_path / "model.safetensors.index.json"
    whole = {"metadata": split.metadata, "weight_map": split.tensor_to_filename}
    index.write_text(json.dumps(whole, indent=2))
    return index


def listed(tensors):
    return {name: x.tolist() for name, x in tensors.items()}


def relist(index, weight_map):
    index.write_text(json.dumps({"weight_map": weight_map}))


def write_raw(path, **entries):
    header, data = {}, b""
    for name, (code, shape, raw) in entries.items():
        offsets = [len(data), len(data := data + raw)]
        header[name] = {"dtype": code, "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def test_a_sharded_checkpoint(index):
    assert listed(ew.load(index)) == listed(TENSORS)
    like = {"layers": [Layer(W, ew.Spec("n", "f32"))] * 2, "head": W}
    assert ew.load(index, like)["layers"][1].b.tolist() == [3, 4, 5]
    with pytest.raises(ew.ShapeError, match=r"index\.json: entry head is f32\[2,3\], but like"):
        ew.load(index, like | {"head": W.T})


def test_only_the_shards_that_are_needed_must_be_there(index):
    (index.parent / FIRST).unlink()
    (index.parent / THIRD).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert listed(ew.load(index, names=["layers.1.b"])) == {"layers.1.b": [3, 4, 5]}
    like = {"layers": {1: Layer(W, W[0])}}
    chosen = ew.load(index, like, names=lambda name: name.startswith("layers.1."))
    assert chosen["layers"][1].w.tolist() == (W + 1).tolist()
    with pytest.raises(FileNotFoundError, match=f"lacks 1 of the shards .*{FIRST}") as caught:
        ew.load(index)
    assert isinstance(caught.value, ew.EdgewiseError) and caught.value.errno == errno.ENOENT
    with pytest.raises(ew.ParseError, match=f"(?s){THIRD} is not a whole.*git lfs pull"):
        ew.load(index, names=["head"])


def test_the_links_of_hugging_faces_cache(index, tmp_path):
    files, snapshot = list(tmp_path.iterdir()), tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(files):
        file.rename(tmp_path / "blobs" / str(number))
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    assert listed(ew.load(snapshot / index.name)) == listed(TENSORS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_was_saved_on_windows(index, encoding):
    index.write_text(index.read_text(), encoding, newline="\r\n")
    assert listed(ew.load(index)) == listed(TENSORS)


def test_what_a_shard_holds_beyond_the_index_is_loaded_too(index):
    relist(index, {"layers.0.w": FIRST, "head": THIRD})
    assert list(ew.load(index)) == ["layers.0.w", "head", "layers.0.b"]
    safetensors.numpy.save_file({"head": W, "layers.0.b": W}, index.parent / THIRD)
    with pytest.raises(ew.ParseError, match=rf"whether entry layers\.0\.b is the one in .*{FIRST}"):
        ew.load(index)
    assert list(ew.load(index, names=lambda name: True)) == ["layers.0.w", "head"]


def test_a_faulty_weight_map(index):
    outside = [f"../{index.parent.name}/{THIRD}", str(index.parent / THIRD), r"..\a", "C:a"]
    cases = [(shard, "outside its folder") for shard in outside]
    cases += [(shard, "is no file name") for shard in ["", "a\0", "\ud800", 3, [THIRD]]]
    cases += [("pytorch_model-00001-of-00002.bin", "lists pickled shards")]
    cases += [(FIRST, f"{FIRST} has no entry head, though .*json puts it there")]
    for shard, words in cases:
        relist(index, {"head": shard})
        with pytest.raises(ew.ParseError, match=words):
            ew.load(index)


def test_a_damaged_index(index):
    cases = [(index.read_bytes()[:-9], "is not valid JSON: .* line"), (b"", "is not valid JSON")]
    cases += [(b'{"\xe9": 1}', "is not valid JSON: 'utf-8'"), (b"[" * 10**5, "is not valid JSON")]
    cases += [(x, "has no weight_map") for x in [b"[]", b'{"n_head": 2}', b'{"weight_map": {}}']]
    for data, words in cases:
        index.write_bytes(data)
        with pytest.raises(ew.ParseError, match=rf"index\.json {words}"):
            ew.load(index)


def test_save_keeps_off_an_index_but_may_use_another_name_in_json(index):
    with pytest.raises(ew.TraceError, match="named like the index of a sharded checkpoint"):
        ew.save(index, ew.load(index))
    ew.save(index.parent / "run.json", {"epoch": 3})
    assert ew.load(index.parent / "run.json") == {"epoch": 3}


def test_names_that_are_not_there(index):
    for file in (index, index.parent / FIRST):
        with pytest.raises(ew.ShapeError, match=r"has no entry layer\.0\.w") as caught:
            ew.load(file, names=["layers.0.b", "layer.0.w"])
        assert caught.value.hint.startswith("did you mean layers.0.w")
        with pytest.raises(ew.ShapeError, match=r"(?s)that `names` accepts.*such as layers\.0"):
            ew.load(file, names=lambda name: name.startswith("encoder."))
        assert ew.load(file, names=[]) == {}
    with pytest.raises(ew.DTypeError, match="cannot choose the name 0"):
        ew.load(index, names=[0])


def test_names_choose_any_part_of_a_saved_tree(path):
    ew.save(path, {"params": Layer(W, W[0] * 1j), "state": [W], "epoch": 3, "best": None})
    chosen = ew.load(path, names=["epoch", "params", "state.0"])
    assert list(chosen) == ["epoch", "params", "state.0"]
    assert (chosen["epoch"], chosen["params"].b.tolist()) == (3, [0, 1j, 2j])
    assert list(ew.load(path, names="params.w")) == ["params.w"]
    like = {"params": Layer(W, ew.Spec(3, "c64")), "epoch": 0, "best": None}
    for names in (["params", "epoch"], lambda name: not name.startswith("state.")):
        chosen = ew.load(path, like, names=names)
        assert (type(chosen["params"]), chosen["epoch"], chosen["best"]) == (Layer, 3, None)
        assert chosen["params"].w.tolist() == W.tolist()
    with pytest.raises(ew.ShapeError, match="entry state is not in like"):
        ew.load(path, like, names=["params", "epoch", "state"])


def test_checksums_count_for_what_is_read(index, path):
    ew.save(path, {"a": W + 9, "b": W, "c": W + 9j})
    path.write_bytes(path.read_bytes().replace(W.tobytes(), (-W).tobytes()))
    relist(index, dict.fromkeys("abc", path.name))
    for file in (path, index):
        assert listed(ew.load(file, names=["c", "a"])) == listed({"c": W + 9j, "a": W + 9})
        with pytest.raises(ew.ParseError, match="entry b does not match its checksum"):
            ew.load(file, names=["b"])


def value_of(code, byte):
    """From the formats' definitions, and not from ml_dtypes."""
    if code == "F8_E8M0":
        return np.nan if byte == 255 else 2.0 ** (byte - 127)
    digits, is_fnuz = int(code[6]), code.endswith("FNUZ")
    sign, (exponent, fraction) = (-1) ** (byte >> 7), divmod(byte & 127, 2**digits)
    if (byte == 128) if is_fnuz else (byte & 127 == 127):
        return np.nan
    if code == "F8_E5M2" and exponent == 31:
        return np.nan if fraction else sign * np.inf
    bias = 2 ** (6 - digits) - 1 + is_fnuz
    return sign * ((exponent > 0) + fraction / 2**digits) * 2.0 ** (max(exponent, 1) - bias)


@pytest.mark.parametrize("code", ["F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"])
def test_every_float8_value_is_widened_exactly(path, code):
    write_raw(path, x=(code, [256], bytes(range(256))), w=("F32", [2, 3], W.tobytes()))

    def like(dtype):
        return {"x": ew.Spec(256, dtype), "w": W}

    loads = {"float32": {}, "bfloat16": {"float8": "bfloat16"}, "float64": {"like": like("f64")}}
    if code != "F8_E8M0":
        loads["float16"] = {"like": like("f16")}
    for dtype, options in loads.items():
        loaded = ew.load(path, **options)
        assert (loaded["x"].dtype, loaded["w"].dtype) == (dtype, np.float32)
        assert str(loaded["x"].tolist()) == str([value_of(code, byte) for byte in range(256)])
        assert loaded["w"].tolist() == W.tolist()
    with pytest.raises(ew.DTypeError, match=f"widened from {code}, but like has"):
        ew.load(path, like("f16" if code == "F8_E8M0" else "i32"))
    with pytest.raises(ew.DTypeError, match="float16 does not hold every float8 value"):
        ew.load(path, float8="float16")


def test_an_entry_of_an_unsupported_type_can_be_left_out(path):
    write_raw(path, a=("F4", [2], b"1"), b=("F6_E2M3", [4], b"123"), w=("I8", [2], b"\7\xff"))
    with pytest.raises(ew.ParseError, match=r"(?s)cannot read entry a, of type F4.*`names`"):
        ew.load(path)
    assert listed(ew.load(path, names=["w"])) == {"w": [7, -1]}
