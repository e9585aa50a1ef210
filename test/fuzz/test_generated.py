"""The quick, seeded part of `make fuzz`, and proof that it finds and shrinks a fault."""

import numpy as np
import pytest
from fuzz import checks
from fuzz.generator import Case, generate
from fuzz.moves import MOVES
from fuzz.shrink import fault, shrink

import edgewise as ew
from edgewise.ir import ops
from edgewise.ir.printer import print_function
from edgewise.passes.canonicalize import simplify


@pytest.mark.parametrize("seed", range(100))
def test_text_passes_and_gradients_in_the_interpreter(seed):
    case = generate(seed, MOVES)
    for check in checks.INTERPRETED:
        check(case)


@pytest.mark.parametrize("seed", range(100, 130))
def test_xla_agrees_on_each_target(seed):
    checks.xla(generate(seed, MOVES))


def test_a_seed_always_gives_the_same_case():
    first, second = generate(3, MOVES), generate(3, MOVES)
    assert print_function(first.function) == print_function(second.function)
    assert [x.tobytes() for x in first.args] == [x.tobytes() for x in second.args]


@pytest.mark.parametrize("check", [checks.passes, checks.xla])
def test_an_unsound_rewrite_is_found_and_shrunk(check, monkeypatch):
    def skip_relu(op):
        inner = op.operands[0].made_by(ops.relu)
        return inner and ops.argmax(*inner.operands, **op.attrs)

    monkeypatch.setitem(simplify.by_root, ops.argmax, [skip_relu])
    args = [np.float32([[-3, -1], [1, 2]]), np.float32([1, 2])]
    program = ew.trace(lambda x, y: (ew.exp(y), ew.relu(x / y - 0.5).argmax(1) * 2), *args)
    case = Case(program._function, args)
    assert isinstance(fault(check, case), AssertionError)
    assert [op.kind for op in shrink(check, case).function.ops] == [ops.relu, ops.argmax]
