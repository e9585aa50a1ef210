"""`edgewise export` and `edgewise check`, as they are typed."""

import json
import sys

import numpy as np
import pytest

import edgewise as ew
from edgewise.cli import main

SOURCE = """
import numpy as np

def pick(x, w, axis=1):
    return np.argmax(x @ w, axis)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "picker.py").write_text(SOURCE)
    np.save("w.npy", np.float32([[1, 0, -1], [0, 2, 1]]))
    np.save("x.npy", np.float32([[1, 2], [9, -1]]))


def export(output):
    return main(
        ["export", "picker.py:pick", "--arg", "f32[b,2]", "--bind", "w=w.npy", "-o", output]
    )


@pytest.mark.parametrize("name", ["pick.ewx", "model"])
def test_an_export_is_a_source_whatever_its_name(tmp_path, capsys, name):
    assert export(name) == 0
    (tmp_path / "picker.py").unlink()
    assert main(["run", name, "x.npy"]) == main(["dump", name]) == 0
    out = capsys.readouterr().out
    assert "[1 0]" in out and "func @pick(%x: f32[b,2])" in out


def test_mlir_of_named_sizes_is_no_source(capsys):
    assert (export("pick.mlir"), main(["run", "pick.mlir", "x.npy"])) == (0, 1)
    assert "tensor<?x2xf32> is no tensor of a static shape" in capsys.readouterr().err


def test_an_export_becomes_mlir_for_one_size(tmp_path):
    assert (
        export("pick.ewx") == main(["export", "pick.ewx", "--arg", "f32[8,2]", "-o", "8.mlir"]) == 0
    )
    assert "tensor<8x2xf32>" in (tmp_path / "8.mlir").read_text()
    assert json.loads((tmp_path / "8.json").read_text())["results"][0]["shape"] == [8]


def test_a_failed_export_leaves_the_file_whole(tmp_path, capsys):
    export("pick.ewx")
    before = (tmp_path / "pick.ewx").read_bytes()
    assert main(["export", "picker.py:pick", "--arg", "f32[b,2]", "-o", "pick.ewx"]) == 1
    assert "nothing for w" in capsys.readouterr().err
    assert (tmp_path / "pick.ewx").read_bytes() == before


@pytest.mark.parametrize("command", ["run", "dump", "check"])
def test_a_truncated_export_is_named(tmp_path, capsys, command):
    export("pick.ewx")
    (tmp_path / "pick.ewx").write_bytes((tmp_path / "pick.ewx").read_bytes()[:900])
    assert main([command, "pick.ewx"]) == 1
    assert capsys.readouterr().err.startswith("pick.ewx is cut short")


def test_check_prints_a_table(capsys):
    assert main(["check", "picker.py:pick", "x.npy", "w.npy", "--backends", "xla"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["pick:", "no", "disagreement"] in lines and ["xla/cpu", *"10000"] in lines


def test_check_prints_json(capsys):
    types = ["--arg", "f32[4,2]", "--arg", "f32[2,3]"]
    flags = ["--backends", "reference", "--dynamic-dims", "--json"]
    assert main(["check", "picker.py:pick", *types, *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["ok"] and report["disagreements"] == []
    assert [row["backend"] for row in report["rows"]] == ["reference", "reference, dynamic"]


def test_check_refuses_an_input_that_does_not_fit(capsys):
    export("pick.ewx")
    assert main(["check", "pick.ewx", "w.npy"]) == 1
    assert "argument x must be f32[b,2]" in capsys.readouterr().err


def test_check_takes_files_for_nested_and_static_arguments():
    top = lambda tree, k: ew.top_k(tree["x"] @ tree["w"], k)  # noqa: E731
    tree = {"x": np.load("x.npy"), "w": np.load("w.npy")}
    ew.trace(top, tree, 2, static_argnames="k").save("top.ewx")
    assert main(["check", "top.ewx", "x.npy", "w.npy", "--backends", "reference"]) == 0


@pytest.mark.parametrize(
    "line",
    [
        "export picker.py:pick",
        "export picker.py:pick -o picker.py",
        "check picker.py:pick --backends tpu",
        "check picker.py:pick --rtol -1",
        "check picker.py:pick x.npy --arg f32[2]",
    ],
)
def test_wrong_usage(line):
    with pytest.raises(SystemExit) as caught:
        main(line.split())
    assert caught.value.code == 2
