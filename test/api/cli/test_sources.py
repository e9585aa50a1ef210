from argparse import ArgumentTypeError
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
from edgewise.cli.options import named_literal, parse_spec

SPELLINGS = {
    ew.Spec((2, 3), "float32"): [
        *("f32[2,3]", "float32[2, 3]", "F32[2,3]", " Float32 [ 2 , 3 , ] "),
        *("2x3xf32", "2X3XF32", "2 x 3 x f32", "tensor<2x3xf32>"),
    ],
    ew.Spec((), "bfloat16"): ["bf16", "bf16[]", "BFloat16[ ]", "tensor<bf16>"],
    ew.Spec((None, 0), "int8"): ["i8[?,0]", "int8[None, 0]", "?x0xi8"],
    ew.Spec(("Batch", "größe"), "uint8"): ["U8[Batch,größe]"],
    ew.Spec((4,), "bool"): ["bool[4]", "4xi1"],
    ew.Spec((4,), "uint8"): ["4xui8"],
    ew.Spec((4,), "complex64"): ["complex64[4]", "4xcomplex64", "tensor<4xcomplex<f32>>"],
}


@pytest.mark.parametrize("expected", SPELLINGS, ids=repr)
def test_spellings_of_a_type(expected):
    assert {parse_spec(text) for text in SPELLINGS[expected]} == {expected}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2x3",
        "2 3xf32",
        "f 32",
        "f33[2]",
        "f32[-1]",
        "f32[2,,3]",
        "f32[,]",
        "f32[2 3]",
        f"f32[{'9' * 5000}]",
    ],
)
def test_what_is_no_type(text):
    with pytest.raises(ArgumentTypeError, match="write a type like"):
        parse_spec(text)


def test_static_values():
    written = ["8", "-0.5", "-inf", "(0, 1)", "true", "False", "None", "torch", "'8'", "a=b", ""]
    meant = [8, -0.5, -np.inf, (0, 1), True, False, None, "torch", "8", "a=b", ""]
    assert repr([named_literal(f"k={text}")[1] for text in written]) == repr(meant)


@pytest.mark.parametrize(
    ("line", "signature"),
    [
        ("model:pick --arg ?x3xf32", "@pick(%x: f32[x_0,3]) -> (i64[x_0])"),
        ("numpy:argmax --arg f32[2,3] --static axis=0", "@argmax(%a: f32[2,3]) -> (i64[3])"),
        ("edgewise:relu --arg i8[2]", "@relu(%x: i8[2]) -> (i8[2])"),
        ("model.py:top --static k=2 --arg f32[5]", "@top(%x: f32[5]) -> (f32[2], i64[2])"),
        ("model.py:minus --arg i8[2] --arg a=f32", "@minus(%a: f32[], %b: i8[2])"),
        ("model.py:minus --static a=1 --arg i8[2]", "@minus(%b: i8[2]) -> (i8[2])"),
        (
            "model.py:layer --arg f32[n,2] --arg params.w=f32[2,3] --arg params.b=f32[3]",
            "@layer(%params.w: f32[2,3], %params.b: f32[3], %x: f32[n,2])",
        ),
    ],
)
def test_arguments_find_their_parameters(edgewise, line, signature):
    assert signature in edgewise("dump", *line.split()).out


def test_every_kind_of_parameter(edgewise):
    Path("kinds.py").write_text(
        "def f(a, n=1, m=2, /, *rest, fn, **more):\n    return a * n * m, rest, fn, more\n"
    )
    flags = "--arg f32 --static n=3 --static m=5 --arg i8 --arg fn=i16 --arg other=i32"
    out = edgewise("dump", "kinds.py:f", *flags.split()).out
    assert "@f(%a: f32[], %rest.0: i8[], %fn: i16[], %other: i32[])" in out
    assert "value = 3.0" in out and "value = 5.0" in out


def test_a_file_finds_its_neighbours_and_its_prints_stay_apart(edgewise):
    folder = Path("my modèls [v2]")
    folder.mkdir()
    (folder / "neighbour.py").write_text("SCALE = 7")
    (folder / "random.py").write_text(
        "from neighbour import SCALE\nprint('loading')\n"
        "class Net:\n    def forward(self, x):\n        return x * SCALE\n"
        "net = Net()\nif __name__ == '__main__':\n    raise SystemExit\n"
    )
    status, out, err = edgewise("dump", f"{folder}/random.py:net.forward", "--arg", "i8")
    assert (status, err) == (0, "loading\n")
    assert ew.parse(out).compile("reference")(np.int8(2)).item() == 14


@pytest.mark.parametrize("file", ["params.safetensors", "params.npz"])
def test_bind_embeds_arrays(edgewise, file):
    params = {"w": np.float32([[1], [2]]), "b": np.float32([10])}
    ew.save(file, params) if file.endswith("tensors") else np.savez(file, **params)
    out = edgewise("dump", "model.py:layer", "--bind", f"params={file}", "--arg", "f32[2]").out
    assert ew.parse(out).compile("reference")(np.float32([3, 4])).tolist() == [21]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gone.py:f", "cannot read gone.py"),
        ("gone.ewir", "cannot read gone.ewir"),
        (".", "cannot read ."),
        ("x.npy", "x.npy:1: this is not UTF-8 text"),
        ("gone.deeper:f", "there is no module gone.deeper"),
        ("model.py:pik", "has no function pik\nhint: it defines pick, top"),
        ("model.py:np", "np in model.py is a module"),
        ("model.py:pick", "pick(x) is given nothing for x"),
        ("model.py:pick --arg f32 --arg f32", "is given 2 arrays by position, but has room for 1"),
        ("model.py:pick --arg f32 --static k=1", "has no parameter k"),
        ("model.py:pick --arg x=f32 --static x=1", "is given x twice"),
        ("model.py:top --arg f32[4] --static k=1 --static k=2", "k is given twice"),
        ("model.py:top --arg f32[4]", "is given nothing for k"),
        ("model.py:top --arg f32[4] --static k=5", "model.py:9: top_k cannot take 5"),
        ("model.py:layer --bind params=gone.safetensors --arg f32", "gone.safetensors"),
        ("model.py:layer --bind params=model.py --arg f32", "model.py"),
        ("model.py:pick --arg f32[n] --stage hlo", "XLA compiles for known sizes, but n"),
    ],
)
def test_a_faulty_source_exits_with_1(edgewise, line, words):
    status, out, err = edgewise("dump", *line.split())
    assert (status, out) == (1, "")
    assert words in err and "\nhint: " in err


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("def f(x):\n    return x +\n", "own.py:2: SyntaxError: invalid syntax\n    return x +\n"),
        ("\nimport gone\n", "own.py:2: ModuleNotFoundError: No module named 'gone'"),
        ("import sys\nsys.exit(0)\n", "own.py:2: own.py:f exits instead of returning"),
        ("def f(x):\n    return y\n", "own.py:2: NameError: name 'y' is not defined"),
        ("import json\ndef f(x):\n    json.loads('')\n", "own.py:3: JSONDecodeError"),
        ("def f(x):\n    return f(x)\n", "own.py:2: RecursionError"),
    ],
)
def test_the_users_exception_is_shown_at_their_line(edgewise, code, start):
    Path("own.py").write_text(code)
    status, _, err = edgewise("dump", "own.py:f", "--arg", "f32")
    assert status == 1 and err.startswith(start)
    with pytest.raises(ew.EdgewiseError) as raised:
        edgewise("dump", "own.py:f", "--arg", "f32", "--traceback")
    assert raised.value.__cause__ is not None
