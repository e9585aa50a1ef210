"""Names and paths stay text in IR, StableHLO, HTML, JSON and archives, whatever they hold."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from jaxlib.mlir import ir as mlir

import edgewise as ew
from edgewise.ir.mlir import new_context

MARKUP = "\"'></script><img src=x>&amp; \\ {0} {x} ) ] } // %0"
NAMES = [
    MARKUP,
    "größe 模型 मात्रा 🙂",
    "line\nbreak\r\t\u2028\x1b[0m",
    "undecodable \udcff",
    "nul \0",
]
X, ROW = np.float32([3, 8]), np.int32(1)


def program_named(name):
    """The name is that of the file, the function, an argument and a result."""
    scope = {"name": name}
    code = "def f(d, i): return {name: d[name][i] + d[name].max()}"
    exec(compile(code, name.replace("\0", "") + ".py", "exec"), scope)
    scope["f"].__name__ = name.encode(errors="replace").decode().replace("\0", "")
    return ew.trace(scope["f"], {name: ew.Spec(None, "float32")}, ROW)


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_ir_stablehlo_and_json(tmp_path, name):
    program = program_named(name)
    assert str(ew.parse(str(program))) == str(program)
    assert program.compile()({name: X}, ROW)[name] == 16
    program.save(tmp_path / "p.mlir")
    for text in (program.stablehlo(), (tmp_path / "p.mlir").read_text()):
        assert mlir.Module.parse(text, new_context()).operation.verify()
    manifest = json.loads((tmp_path / "p.json").read_text())
    assert manifest["arguments"][0]["name"] == f"d.{name}"
    assert manifest["results"][0]["name"] == f"result.{name}"


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_exports_and_checkpoints(tmp_path, name):
    path = tmp_path / name.replace("/", "").replace("\0", "")
    program_named(name).save(path)
    assert ew.load_program(path).compile("reference")({name: X}, ROW)[name] == 16
    ew.save(path, {name: X, "text": name})
    loaded = ew.load(path)
    assert loaded[name].tolist() == [3, 8] and loaded["text"] == name


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_page(edgewise):
    def page(name):
        program_named(name).save("p.ewx")
        types = "--arg", "f32[2]", "--arg", "i32"
        assert edgewise("dump", "p.ewx", *types, "--format", "html", "-o", "p.html").status == 0
        return Page(Path("p.html").read_text(encoding="utf-8"))

    plain, marked = page("plain"), page(MARKUP)
    assert set(marked.tags) == set(plain.tags) and marked.tags.count("script") == 1
    assert f"{MARKUP.rpartition('/')[2]}.py" in marked.text  # The rest is its folder.


def test_arrays_go_by_their_keys_to_an_export(edgewise):
    difference = ew.trace(lambda d: d["input ids"] - d["a-b"], {"input ids": 1, "a-b": 1})
    difference.save("v2:best.ewx")
    np.savez("in.npz", **{"d.a-b": 3, "d.input ids": 10})
    assert edgewise("run", "v2:best.ewx", "in.npz", "--backend", "reference").out.endswith("\n7\n")


def test_no_array_is_lost_to_another_of_the_same_path(edgewise):
    tree = {"a.b": 1, "a": {"b": 1}, "c\0d": 1, "c": 1}
    ew.trace(lambda tree: tree, tree).save("p.ewx")
    np.savez("in.npz", 1, 2, 3, 4)
    assert edgewise("run", "p.ewx", "in.npz", "-o", "o.npz", "--backend", "reference").status == 0
    with np.load("o.npz") as saved:
        assert [x.item() for x in saved.values()] == [1, 2, 3, 4]


def test_paths_with_spaces_and_any_letters(edgewise):
    folder = Path("मेरा मॉडल [v2] 模型")
    folder.mkdir()
    (folder / "größe 1.py").write_text("def जोड़ें(x, w): return x + w", encoding="utf-8")
    np.save(folder / "é x.npy", X)
    source = f"{folder}/größe 1.py:जोड़ें", "--arg", "f32[2]", "--bind", f"w={folder}/é x.npy"
    for command, stored in [("export", f"{folder}/p ü.ewx"), ("dump", f"{folder}/p ü.ewir")]:
        assert edgewise(command, *source, "-o", stored) == (0, "", "")
        flags = "-o", f"{folder}/ответ 1.npy", "--backend", "reference"
        assert edgewise("run", stored, f"{folder}/é x.npy", *flags) == (0, "", "")
        assert np.load(folder / "ответ 1.npy").tolist() == [6, 16]
