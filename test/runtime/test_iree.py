"""IREE's compiler is called once for all sizes, and its absence and refusals are explained."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_same

import edgewise as ew
from edgewise.driver import backends
from edgewise.driver.targets import IREE
from edgewise.runtime import iree

pytestmark = pytest.mark.share(5)


def test_one_compile_serves_all_shapes(monkeypatch):
    calls, compile = [], iree._compile
    monkeypatch.setattr(iree, "_compile", lambda *a: calls.append(a) or compile(*a))
    run = ew.trace(lambda x: ew.argmax(x, 1), ew.Spec(("n", "m"), "float32")).compile("iree")
    for shape in [(0, 3), (1, 1), (5, 1000), (300, 7)]:
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        np.testing.assert_array_equal(run(x), x.argmax(1))
        np.testing.assert_array_equal(run(x[::-1, ::-1]), x[::-1, ::-1].argmax(1))
    assert len(calls) == 1


def test_a_refusal_names_the_op_and_its_line(monkeypatch):
    def flatten(x):
        doubled = x + x
        return doubled.reshape(-1)

    unadapted = [step for step in IREE.passes if not step.name.startswith("iree-")]
    monkeypatch.setattr(backends, "IREE", IREE._replace(passes=unadapted))
    run = ew.trace(flatten, ew.Spec(("n", "m"), "float32")).compile("iree")
    with pytest.raises(
        ew.BackendError, match=r"IREE cannot run reshape: .*dynamic_reshape"
    ) as raised:
        run(np.ones((2, 3), np.float32))
    assert raised.value.location.text == "return doubled.reshape(-1)"


@pytest.mark.parametrize("missing", ["iree.compiler.tools", "iree.runtime"])
def test_a_missing_backend_says_what_to_install(monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ew.BackendError, match=r'pip install "\.\[iree\]"'):
        ew.jit(ew.relu, backend="iree")(np.ones(3))


def test_scatters_into_one_operand_do_not_see_each_other():
    def counts(x, i, j):
        zeros = ew.zeros_like(x)
        return zeros.at[i].add(1.0), zeros.at[j].add(1.0), zeros.at[i].max(1.0)

    indices = ew.Spec(("m",), "int64")
    run = ew.trace(counts, ew.Spec(("n",), "float32"), indices, indices).compile("iree")
    found = run(np.zeros(3, np.float32), np.array([0, 0]), np.array([1, 2]))
    assert [y.tolist() for y in found] == [[2, 0, 0], [0, 1, 1], [1, 0, 0]]


def test_a_scatter_in_a_loop_starts_afresh_at_each_turn():
    def counts(indices):
        def step(total, i):
            return total + ew.zeros_like(total).at[i].add(1.0), None

        return ew.scan(step, np.zeros(3, np.float32), indices)[0]

    run = ew.jit(counts, backend="iree")
    for _ in range(2):
        assert run(np.array([[0, 0], [1, 2], [0, 2]])).tolist() == [3, 1, 2]


def test_moves_that_iree_cannot_make_by_itself():
    def moves(flags, z, x):
        column = flags[:, 0]
        framed = np.pad(x[5:].reshape(1, 1), ((1, 0), (0, 2)))
        x = x.copy()
        x[np.arange(0)] = 7
        return (x, *np.meshgrid(column, flags[0]), column[:, None] | flags, np.append(z, 1), framed)

    args = np.eye(4, 5, dtype=bool), np.array([1j, 2]), np.arange(6.0)
    for found, wanted in zip(ew.jit(moves, backend="iree")(*args), moves(*args), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_a_crash_without_a_place_is_traced_to_its_op(monkeypatch):
    def chain(x):
        y = np.sqrt(x + x)
        z = np.floor(y)
        return z * y - x

    def load(module, deadline):
        return "error: its compiler crashed" if "stablehlo.floor" in module else object()

    monkeypatch.setattr(iree, "_load", load)
    with pytest.raises(ew.BackendError, match="cannot run floor: its compiler crashed") as raised:
        ew.jit(chain, backend="iree")(np.ones(3))
    assert raised.value.location.text == "z = np.floor(y)"


def test_a_compile_is_stopped_at_the_time_limit(tmp_path, monkeypatch):
    tool, scratch = tmp_path / "iree-compile", tmp_path / "scratch"
    tool.write_text('#!/bin/sh\ntouch "$TMPDIR/left"\nexec sleep 600\n')
    tool.chmod(0o700)
    scratch.mkdir()
    twice = ew.jit(lambda x: x * 2, backend="iree")
    with monkeypatch.context() as patch:
        patch.setenv("IREE_TOOL_PATH", str(tmp_path))
        patch.setattr("tempfile.tempdir", str(scratch))
        patch.setenv("EDGEWISE_IREE_TIMEOUT", "0.1")
        with pytest.raises(ew.BackendError, match=r"within 0\.1 seconds") as raised:
            twice(np.ones(2))
    assert "EDGEWISE_IREE_TIMEOUT" in raised.value.hint and list(scratch.iterdir()) == []
    monkeypatch.setenv("EDGEWISE_IREE_TIMEOUT", "inf")
    assert twice(np.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("limit", ["0", "-1", "nan", "soon"])
def test_a_time_limit_that_is_none_is_refused(monkeypatch, limit):
    monkeypatch.setenv("EDGEWISE_IREE_TIMEOUT", limit)
    with pytest.raises(ew.BackendError, match=f"EDGEWISE_IREE_TIMEOUT is '{limit}'"):
        ew.jit(lambda x: x * 2, backend="iree")(np.ones(2))


def test_a_module_that_the_runtime_cannot_load_is_a_backend_error(monkeypatch):
    def refuse(*_):
        raise IndexError("library.c:50: OUT_OF_RANGE; too many constants\n[ 0] bytecode")

    monkeypatch.setattr(iree.require("runtime"), "load_vm_module", refuse)
    with pytest.raises(ew.BackendError, match="cannot run negative: too many constants"):
        ew.jit(lambda x: np.negative(x), backend="iree")(np.ones(3))


def test_more_parts_than_a_kernel_takes_are_concatenated():
    parts = [np.arange(2, dtype=np.float32) + i for i in range(34)]
    program = ew.trace(lambda xs: np.concatenate(xs), [ew.Spec("n", "float32")] * len(parts))
    np.testing.assert_array_equal(program.compile("iree")(parts), np.concatenate(parts))


def test_a_named_size_becomes_a_complex_number():
    def shares(z):
        total = z.sum(keepdims=True)
        return z / z.shape[0], total / z.shape[0], np.sign(total.real + 0j)

    run = ew.trace(shares, ew.Spec("n", "complex128")).compile("iree")
    assert [y.tolist() for y in run(np.array([2j, 4]))] == [[1j, 2], [2 + 1j], [1]]


def test_the_gradient_of_more_slices_than_a_kernel_takes():
    def loss(x):
        return sum((x[i:] ** 2).sum() for i in range(1, 11))

    x = np.arange(24, dtype=np.float32).reshape(12, 2)
    run = ew.trace(ew.grad(loss), ew.Spec(("n", "m"), "float32")).compile("iree")
    np.testing.assert_array_equal(run(x), 2 * x * np.minimum(np.arange(12), 10)[:, None])


def test_computed_matrices_times_themselves():
    def squares(x, y):
        return (x / 4) @ (x / 4), (y / 4) @ (y / 4)

    x = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    specs = ew.Spec(("b", "n", "n"), "uint8"), ew.Spec(("n", "n"), "uint8")
    assert_same(ew.trace(squares, *specs).compile("iree")(x, x[1]), squares(x, x[1]))


def test_computed_updates_of_a_scatter():
    def sums(x, i):
        updates = x.astype(np.float64), x.astype(np.float64) * 2, x + np.arange(x.shape[0])
        return [ew.zeros(3, "float64").at[i].add(y) for y in updates]

    run = ew.trace(sums, ew.Spec("n", "float32"), ew.Spec("n", "int64")).compile("iree")
    found = run(np.float32([1, 2, 4]), np.array([2, 0, 2]))
    assert [y.tolist() for y in found] == [[2, 0, 5], [4, 0, 10], [3, 0, 7]]


@pytest.mark.skipif(sys.platform != "linux", reason="open files are read from /proc")
def test_a_compile_leaves_no_file_behind_or_open(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert ew.jit(lambda x: x * 3, backend="iree")(np.ones(2)).tolist() == [3, 3]
    assert list(tmp_path.iterdir()) == []
    assert not [fd for fd in Path("/proc/self/fd").iterdir() if tmp_path in fd.resolve().parents]


def test_a_strided_convolution_with_one_window():
    x, weight = np.arange(32.0).reshape(1, 4, 8, 1), np.ones((3, 3, 1, 1))
    found = ew.jit(lambda x: ew.nn.conv({"weight": weight}, x, stride=2), backend="iree")(x)
    assert found.reshape(-1).tolist() == [81, 99, 117]


def test_integers_meet_themselves_at_named_sizes():
    def with_itself(x):
        return x == x, x != x, x < x, x <= x, x > x, x >= x, x - x

    x = np.array([-3, 0, 7], np.int32)
    run = ew.trace(with_itself, ew.Spec(("n",), "int32")).compile("iree")
    assert_same(run(x), with_itself(x))


def test_a_process_ends_quietly(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import edgewise as ew\nf = ew.jit(lambda x: x + 1, backend='iree')\nprint(f(2.0))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (float(done.stdout), done.stderr) == (3, "")
