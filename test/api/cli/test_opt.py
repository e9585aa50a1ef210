import io
import re
import sys
from pathlib import Path

import pytest

CLEAN = """\
ewir 1
func @f(%x: f32[4]) -> (f32[4]) {
  %0 = relu %x : f32[4]
  %1 = relu %0 : f32[4]
  return %1
}
"""
FAULTY = CLEAN.replace("relu %0", "relu %9")


@pytest.fixture
def opt(edgewise):
    def run(text, *flags):
        Path("p.ewir").write_bytes(text if isinstance(text, bytes) else text.encode())
        return edgewise("opt", "p.ewir", *flags)

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", " // a note (é\n\n"),
        CLEAN.rstrip(),
    ],
)
def test_text_as_editors_save_it(opt, text):
    assert opt(text) == (0, CLEAN, "")


def test_the_standard_input(edgewise, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert edgewise("opt", "-").out == CLEAN


def test_progress_goes_to_stderr(opt):
    _, out, err = opt(CLEAN, "--passes", "canonicalize, decompose", "--print-after-all", "--timing")
    assert out.count("maximum") == 1 and "//" not in out
    assert re.findall(r"// IR after (\S+)", err) == ["canonicalize", "decompose"]
    assert re.findall(r"// +[\d.]+ ms  (\S+)", err) == ["canonicalize", "decompose"]
    assert err.count("= relu") == 1 and err.endswith(out)


def test_a_faulty_part_does_not_stop_the_others(opt):
    status, out, err = opt(f"{FAULTY}// -----\n{FAULTY}// -----\n{CLEAN}", "--split-input-file")
    assert status == 1 and out.endswith(CLEAN)
    assert re.findall(r"p.ewir:(\d+):13: %9 is not defined", err) == ["4", "11"]


@pytest.mark.parametrize(
    ("text", "comment", "complaint"),
    [
        (FAULTY, "expected-error @-3 {{ParseError: %9 is not}}", ""),
        (FAULTY, "expected-error @-2 {{%9 is not}}", "p.ewir:5: the expected error"),
        (FAULTY, "expected-error @-3 {{ShapeError}}", "unexpected ParseError: p.ewir:4:13"),
        (FAULTY, "no comment", "unexpected ParseError"),
        (CLEAN, "expected-error @above {{%9}}", 'p.ewir:6: the expected error "%9" was not'),
        (CLEAN, "no comment", ""),
    ],
)
def test_diagnostics_must_match_in_words_and_line(opt, text, comment, complaint):
    status, _, err = opt(f"{text}// {comment}\n", "--verify-diagnostics")
    assert status == bool(complaint) == bool(err) and complaint in err
