import html
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
from edgewise.runtime import xla

PICK = ("dump", "model.py:pick", "--arg")


def test_the_target_chooses_the_schedule(edgewise):
    scheduled = (*PICK, "f32[8,131072]", "--stage", "scheduled")
    portable, tuned = edgewise(*scheduled).out, edgewise(*scheduled, "--target", "cpu").out
    assert portable.count("= reduce") == 1 and "= gather" not in portable
    assert tuned.count("= reduce") > 1 and "= gather" in tuned
    x = np.zeros((8, 131072), np.float32)
    x[:, 70001] = 1
    assert ew.parse(tuned).compile("reference")(x).tolist() == [70001] * 8


def test_hlo_is_of_the_module_that_a_run_compiles(edgewise, monkeypatch):
    modules, compile_module = [], xla.compile_module

    def noted(module, *args, **kwargs):
        modules.append(module)
        return compile_module(module, *args, **kwargs)

    monkeypatch.setattr(xla, "compile_module", noted)
    np.save("long.npy", np.zeros((2, 32768), np.float32))
    assert edgewise("run", "model.py:pick", "long.npy", "--backend", "xla").status == 0
    assert edgewise(*PICK, "f32[2,32768]", "--stage", "hlo").out.startswith("HloModule pick")
    ran, dumped = modules
    assert ran == dumped


@pytest.mark.parametrize("stage", ["traced", "stablehlo"])
def test_only_a_terminal_gets_colour(edgewise, monkeypatch, stage):
    command = (*PICK, "f32[2,3]", "--stage", stage)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    plain = edgewise(*command).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    coloured = edgewise(*command).out
    assert "\x1b" not in plain and "\x1b[34m%0\x1b[0m" in coloured
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == plain
    monkeypatch.setenv("NO_COLOR", "1")
    assert edgewise(*command).out == plain


@pytest.mark.parametrize(("type", "last"), [("f32[2,3]", ["hlo"]), ("f32[n,3]", [])])
def test_the_page_has_every_stage(edgewise, type, last):
    page = edgewise(*PICK, type, "--format", "html").out
    panes = ["source", "rewrites", "graph", "traced", "canonical", "scheduled", "stablehlo"]
    assert re.findall(r'<section id="(\w+)"', page) == panes + last
    assert "merge_clips" in page and "def pick(x):" in page
    assert not re.search(r"https?:|\b(src|href)=", page)


SECRETIVE = """\
import numpy as np, edgewise as ew
PASSWORD = "hunter1"
def helper(x):
    # A comment.
    return np.tanh(x)
TOKEN = "hunter2"
TRAIN = ew.asarray(np.arange(7001.0, 7013.0).reshape(4, 3))
def make(key="hunter3"):
    secret = "hunter4"
    return lambda x: x * 3
triple = make()
double, other = lambda x: x * 2, "hunter5"
def f(x):
    return triple(double(helper(x))) @ TRAIN
KEY = "hunter6"
def main():
    password = "hunter7"
    return ew.trace(np.negative, 1.0), ew.trace(lambda x: x + 5, len("hunter8"))
"""


def test_the_page_shows_only_the_functions_that_were_traced(edgewise, tmp_path):
    (tmp_path / "private-folder").mkdir()
    (source := tmp_path / "private-folder" / "net.py").write_text(SECRETIVE)
    page = edgewise("dump", f"{source}:f", "--arg", "f64[4]", "--format", "html").out
    for shown in (
        "def helper(x):",
        "# A comment.",
        "lambda x: x * 3",
        "lambda x: x * 2",
        "@ TRAIN",
    ):
        assert shown in page
    assert "hunter" not in page and "private-folder" not in page and "net.py" in page
    assert not re.search(r"7\.?00[1-9]", page)
    for pane in ("stablehlo", "hlo"):
        assert "data-at" in re.search(f'<section id="{pane}">.*?</section>', page, re.S)[0]

    scope = {"__name__": "net"}
    exec(compile(SECRETIVE, source, "exec"), scope)
    first, second = (program._repr_html_() for program in scope["main"]())
    assert "hunter" not in first + second and "lambda x: x + 5" in second


def test_the_page_shows_the_whole_line_around_a_branch(edgewise):
    line = "return ew.cond(x != 0, lambda: x * 2, lambda: x)"
    Path("fork.py").write_text(f"import edgewise as ew\ndef f(x):\n    {line}\n")
    assert line in edgewise("dump", "fork.py:f", "--arg", "f32", "--format", "html").out


def test_a_stored_location_is_only_text(edgewise):
    Path("private.txt").write_text("a secret\n")
    Path("p.ewir").write_text(
        "func @f(%x: f32[]) -> (f32[]) {\n"
        '  %0 = neg %x : f32[] loc("private.txt":1)\n'
        '  %1 = exp %0 : f32[] loc("<img src=x>\\\\\\u00e9":1)\n'
        "  return %1\n}"
    )
    status, page, _ = edgewise("dump", "p.ewir", "--format", "html")
    assert status == 0 and "a secret" not in page
    assert "<img" not in page and "&lt;img src=x&gt;" in page


def test_a_notebook_gets_the_page_unless_the_program_is_long():
    def chain(x, length):
        for _ in [None] * length:  # A range would be rolled.
            x = x.max() + np.argmax(x) + x
        return x

    def shown(length):
        program = ew.trace(chain, np.zeros(3), length, static_argnames="length")
        return program._repr_html_()

    frame = re.fullmatch(r'<iframe [^<>]* srcdoc="([^"<>]*)"></iframe>', shown(1))
    assert "share_reductions" in html.unescape(frame[1])
    assert shown(500) is None


@pytest.mark.parametrize("name", ["model.py", "x.npy"])
def test_a_dump_does_not_replace_a_file_of_another_kind(edgewise, tmp_path, name):
    before = (tmp_path / name).read_bytes()
    status, _, err = edgewise(*PICK, "f32[3]", "-o", name)
    assert status == 2 and "which a dump is not" in err
    assert (tmp_path / name).read_bytes() == before
