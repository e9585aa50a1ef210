"""The quick, seeded part of `make fuzz`, and proof that it finds and shrinks a fault."""

import numpy as np
import pytest
from fuzz import checks
from fuzz.__main__ import load, save
from fuzz.generator import Case, generate
from fuzz.moves import MOVES, select_from_a_large_product, top_k_of_many
from fuzz.shrink import fault, shrink
from oracles import assert_same, bfloat16, edge_values

import edgewise as ew
from edgewise.driver.dumps.stages import canonical
from edgewise.ir import ops
from edgewise.ir.core import Trait
from edgewise.ir.printer import print_function
from edgewise.passes.canonicalize.simplify import simplify
from edgewise.passes.rewriter import recording
from edgewise.passes.targets.cpu import schedule_cpu


@pytest.mark.parametrize("seed", range(100))
@pytest.mark.share(24)
def test_text_passes_and_gradients_in_the_interpreter(seed):
    case = generate(seed, MOVES)
    for check in checks.INTERPRETED:
        check(case)


@pytest.mark.parametrize("seed", range(100, 130))
@pytest.mark.share(8)
def test_xla_agrees_on_each_target(seed):
    checks.xla(generate(seed, MOVES))


@pytest.mark.parametrize("seed", range(130, 190))
@pytest.mark.share(8)
def test_kernels_agree(seed):
    checks.native(generate(seed, MOVES))


@pytest.mark.parametrize("seed", range(190, 250))
@pytest.mark.share(8)
def test_buckets_agree_when_compiled(seed):
    checks.buckets(generate(seed, MOVES))


@pytest.mark.parametrize("seed", range(250, 310))
@pytest.mark.share(6)
def test_portable_modules_import_back(seed):
    checks.imported(generate(seed, MOVES))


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


def test_a_wrong_derivative_is_found(monkeypatch):
    args = [np.zeros((2, 3))]
    case = Case(ew.trace(lambda x: ew.relu(ew.sin(x)).max(0), *args)._function, args)
    assert checks.gradient(case), "there was no slope to compare"
    monkeypatch.setattr(ops.sin, "derivative_rule", lambda op, i, g: g * op.result)
    with pytest.raises(AssertionError, match="finite differences"):
        checks.gradient(case)


def test_a_wrong_tangent_is_found(monkeypatch):
    args = [np.float32([[1, 2, 3], [6, 5, 4]])]
    case = Case(ew.trace(lambda x: ew.sin(x).max(0), *args)._function, args)
    assert checks.forward(case), "there was no slope to compare"
    monkeypatch.setattr(ops.max_, "traits", ops.max_.traits | Trait.LINEAR)
    with pytest.raises(AssertionError, match="forward mode gives"):
        checks.forward(case)


@pytest.mark.parametrize(
    ("move", "rule"),
    [(select_from_a_large_product, "tile_product"), (top_k_of_many, "top_k_by_counting")],
)
def test_moves_reach_the_schedules_for_large_arrays(move, rule):
    def reaches(seed):
        with recording() as applied:
            schedule_cpu(canonical(generate(seed, [move]).function))
        return rule in dict(applied)

    assert any(map(reaches, range(20)))


def test_a_saved_case_loads_as_it_was(tmp_path):
    args = [edge_values(bfloat16), np.array(True)]
    case = Case(ew.trace(lambda x, y: x * y, *args)._function, args)
    save(case, tmp_path / "case.ewir")
    assert_same(load(tmp_path / "case.ewir").args, args)
