import numpy as np
import pytest
from programs.control_flow import BRANCHING, ROLLED, UNROLLED

import edgewise as ew
from edgewise.driver.traces import Trace
from edgewise.frontend.core import trees
from edgewise.ir import ops


def arguments(seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(40), rng.integers(10, size=40)


def assert_like_python(fn, compiled, seeds=range(8)):
    for seed in seeds:
        given, own = arguments(seed), arguments(seed)
        with np.errstate(over="ignore"):
            expected = fn(*own)
        (got, nesting), (wanted, its_nesting) = (
            trees.flatten(x, is_static=lambda x: x is None)
            for x in ((compiled(*given), given), (expected, own))
        )
        assert nesting == its_nesting
        for a, b in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(a, b, strict=True)


def cases(functions):
    return pytest.mark.parametrize("fn", functions, ids=[fn.__name__ for fn in functions])


@cases(BRANCHING + ROLLED + UNROLLED)
@pytest.mark.share(30)
def test_gives_pythons_answer(fn):
    assert_like_python(fn, ew.jit(fn, backend="reference"))


@cases(BRANCHING + ROLLED)
@pytest.mark.share(8)
def test_compiles(fn):
    assert_like_python(fn, ew.jit(fn))


def traced(fn, monkeypatch):
    """The IR that `jit` makes of a function, and the reasons for which it unrolls loops."""
    found, finish = [], Trace.__init__
    monkeypatch.setattr(Trace, "__init__", lambda *args: found.append(args[1]) or finish(*args))
    ew.jit(fn, backend="reference")(*arguments(0))
    return found[-1].traced.function, list(found[-1].watch.memory.loops.unrolled.values())


@cases(ROLLED)
def test_is_rolled(fn, monkeypatch):
    function, reasons = traced(fn, monkeypatch)
    assert reasons == []
    assert any(op.kind in (ops.scan, ops.while_) for op in function.walk())
    assert len(list(function.walk())) < 500
