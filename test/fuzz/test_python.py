"""Generated Python does under `jit` what it does plainly, and the check notices if it does not."""

import pytest
from fuzz.python import search
from fuzz.python.check import python
from fuzz.python.generator import Program, generate

from edgewise.frontend.mutation.tracer import MutableTracer

SORTS = """\
def f(a, b, x, m, n):
    total = 0
    for i in range(2):
        total += a[i]
        b.sort()
    return total
"""


@pytest.mark.parametrize(
    "seed", [3, 11, 16, 21, 29, 36, 48, 69, 73, 109, 134, 139, 194, 219, 229, 244, 278, 408]
)
@pytest.mark.share(3)
def test_a_program_does_what_python_does(seed):
    verdict = python(generate(seed))
    assert verdict.kind == "agrees", f"{verdict}\n{generate(seed).source}"


def test_a_seed_always_gives_the_same_program(tmp_path):
    search.save(generate(3), tmp_path / "saved.py")
    assert search.load(tmp_path / "saved.py") == generate(3)


def test_a_lost_write_is_found_and_shrunk(monkeypatch):
    program = Program(SORTS, 0)
    assert python(program, ["reference"]).kind == "agrees"
    monkeypatch.setattr(MutableTracer, "sort", lambda self: None)
    verdict = python(program, ["reference"])
    assert verdict.kind == "wrong value" and "the arguments[1]" in verdict.detail
    assert search.shrunk(program, verdict).source == "def f(a, b, x, m, n):\n    b.sort()\n"


@pytest.mark.parametrize(
    "line, kind",
    [
        ("return a[len(a) + n]", "agrees"),
        ("return a.tobytes()", "refused"),
        ("while True:\n        n += 1", "endless"),
    ],
)
def test_errors_and_refusals_are_no_faults(line, kind):
    assert python(Program(f"def f(a, b, x, m, n):\n    {line}\n", 0), ["reference"]).kind == kind
