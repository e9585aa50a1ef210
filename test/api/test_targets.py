"""Choosing a target, and what each one runs."""

import subprocess
import sys

import numpy as np
import pytest
from snippets import ROOT

import edgewise as ew
from edgewise.driver.backends import choose_device, find_backend
from edgewise.driver.targets import PASSES, TARGETS
from edgewise.passes.rewriter import recording

X = np.random.default_rng(0).normal(size=(4, 8192)).astype(np.float32)


def pick(x):
    return np.argmax(x, 1)


def is_scheduled(run, rule="select_by_blocks"):
    with recording() as applied:
        assert run(X).tolist() == X.argmax(1).tolist()
    return rule in dict(applied)


@pytest.mark.parametrize("target", [None, *TARGETS])
def test_every_target_gives_the_answer_by_its_own_schedule(target):
    small, compiled = X[:, :9], ew.trace(pick, X[:, :9]).compile(device="cpu", target=target)
    assert compiled(small).tolist() == small.argmax(1).tolist()
    if target != "interpreter":  # It would take seconds.
        for rule, users in {"select_by_blocks": ["cpu"], "reduce_kernel": [None, "native"]}.items():
            assert is_scheduled(ew.jit(pick, target=target, device="cpu"), rule) == (
                target in users
            )


def test_the_environment_counts_unless_the_call_says_otherwise(monkeypatch):
    monkeypatch.setenv("EDGEWISE_DEVICE", "cpu")
    monkeypatch.setenv("EDGEWISE_TARGET", "portable")
    assert not is_scheduled(ew.jit(pick), "reduce_kernel")
    assert not is_scheduled(lambda x: ew.argmax(x, 1), "reduce_kernel")
    assert is_scheduled(ew.jit(pick, target="cpu"))
    assert not is_scheduled(ew.jit(pick, backend="reference"))
    monkeypatch.setenv("EDGEWISE_BACKEND", "reference")
    assert is_scheduled(ew.jit(pick, target="cpu"))
    with pytest.raises(ew.BackendError, match="reference backend cannot run the target portable"):
        ew.jit(pick)(X)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "tpu"}, "there is no target 'tpu'"),
        ({"target": ["cpu"]}, "there is no target"),
        ({"target": "iree", "backend": "xla"}, "the xla backend cannot run the target iree"),
        ({"target": "cpu", "backend": "reference"}, "reference backend cannot run the target cpu"),
    ],
)
def test_a_target_that_cannot_run_is_refused_at_once(options, words):
    with pytest.raises(ew.BackendError, match=words):
        ew.jit(pick, **options)
    with pytest.raises(ew.BackendError, match=words):
        ew.trace(pick, X).compile(**options)


def test_the_cpu_target_does_not_run_on_a_gpu():
    with pytest.raises(ew.BackendError, match="the target cpu cannot run on a GPU"):
        choose_device(find_backend(None, "cpu"), "gpu", None)


def test_an_export_may_ask_for_the_cpu_target(tmp_path):
    program = ew.trace(pick, X)
    for target in ("portable", "cpu"):
        program.save(tmp_path / f"{target}.mlir", target)
    assert "stablehlo.slice" in (tmp_path / "cpu.mlir").read_text()
    assert "stablehlo.slice" not in (tmp_path / "portable.mlir").read_text()


def test_the_manual_names_every_pass():
    manual = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert [name for name in PASSES if f"`{name}`" not in manual and "iree-" not in name] == []


def test_the_parser_loads_nothing_but_the_ir():
    script = "import sys, edgewise.ir.parser; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    ours = [name for name in loaded if name.startswith("edgewise.")]
    assert len(ours) < 50 and all(name.startswith("edgewise.ir") for name in ours)


@pytest.mark.share(1)
@pytest.mark.parametrize(
    "script",
    [
        "from edgewise import relu as f",
        "from edgewise.nn import relu as f",
        "from edgewise.math import abs as f",
        "from edgewise.random import key; f = lambda x: key(x)[1] * 0 + x",
    ],
)
def test_a_function_runs_whichever_way_it_is_imported_first(script):
    script += "; import os; os.environ['EDGEWISE_BACKEND'] = 'reference'; print(f(3))"
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True) == "3\n"
