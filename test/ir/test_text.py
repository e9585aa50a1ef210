"""IR text: what is printed reads back, and untidy text reads as the clean text."""

import re

import numpy as np
import pytest
from oracles import DTYPES, assert_same, edge_values

import edgewise as ew


def everything(x, table, _step):
    best, index = ew.max_with_index(ew.relu6(x[1::2] * np.float32([1, -0.0, np.inf])), axis=-1)
    total, rows = ew.scan(lambda c, y: (c + y, ew.cond(y > 0, lambda: y, lambda: -c)), 0.0, best)
    largest = ew.reduce(table[index], 0, ew.maximum, 0)
    count = ew.while_loop(lambda n: n < largest, lambda n: n + _step, 0, max_iterations=9)
    return total, rows.reshape(-1, 2), count, ew.top_k(x, 2)[1].at[0].set(1j.real)


SPECS = ew.Spec(("n", 3), "float32"), ew.Spec("größe", "int64"), 1


@pytest.fixture(scope="module")
def text():
    return str(ew.trace(everything, *SPECS))


def test_a_program_reads_back_as_printed(text):
    assert str(ew.parse(text)) == text
    assert "%_step: i64[]" in text


@pytest.mark.parametrize(
    "untidy",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: re.sub(r"(?m)^ +", "\t", text),
        lambda text: text.replace("\n", ' // a "comment (%x\n\n'),
        lambda text: text.replace("(%x: f32[n,3], ", "( // rows\n%x: float32[n, 3], // more\n"),
        str.rstrip,
    ],
)
def test_untidy_text_reads_as_the_clean_text(text, untidy):
    assert str(ew.parse(untidy(text))) == text


def test_a_quotient_needs_no_brackets_of_its_own():
    program = ew.parse("""func @f(%x: f32[n]) -> f32[n // 2] {
      %0 = slice %x {start = [0]} : f32[n // 2]  // the first half
      return %0 }""")
    assert program.compile("reference")(np.ones(5, np.float32)).shape == (2,)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_constants_keep_their_bits(dtype):
    real = np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype
    edges = edge_values(real).view(dtype)
    arrays = [*edges, edges, np.tile(edges, (40, 1)), edges[:0], edges[:1], edges[:2, None]]
    program = ew.parse(str(ew.trace(lambda: arrays)))
    for got, want in zip(program.compile("reference")(), arrays, strict=True):
        assert_same(got, want)
        assert np.asarray(got).tobytes() == want.tobytes()


def body(line):
    return f"func @f(%x: f32[n], %y: f32[m]) -> () {{\n{line}\nreturn }}"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("%0 = argmax %x {axes = [0], axes = [0]} : i64[]", "an attribute twice"),
        ("%0 = \u200bneg %x : f32[n]", r"but found '\u200b'"),
        ('%0 = neg %x : f32[n] loc("a":-1)', "no file has a line -1"),
        ('%0 = neg %x : f32[n] loc("\\ud800":1)', "malformed"),
        ("%0 = dim {size = 4611686018427387904*n*4} : i64[]", "too large"),
        ("%0 = dim {size = " + "9" * 5000 + "} : i64[]", "64-bit"),
        ("%0 = dim {size = " + "(" * 5000 + "} : i64[]", "nested over 64"),
        ("%0 = dim {size = " + "*".join(["(n + m + 1)"] * 99) + "} : i64[]", "too large"),
        ("%0 = dim {size = " + "max(m, n*" * 30 + "n" + ")" * 30 + "} : i64[]", "too large"),
        ("%0 = constant {value = " + "[" * 5000 + "} : i64[]", "nested over 64"),
        ("%0 = constant {value = 128} : i8[]", "not a constant of type i8[]"),
        ("%0 = constant {value = [[1], 2]} : i8[2]", "not a constant"),
        ('%0 = constant {value = "AAAA"} : f32[99999999999]', "not a constant"),
    ],
    ids=lambda text: text[:40],
)
def test_limits_and_malformed_text(line, words):
    with pytest.raises(ew.ParseError, match=rf"^<ir>:2:\d+: .*{re.escape(words)}"):
        ew.parse(body(line))
