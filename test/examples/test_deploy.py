"""One export runs on jaxlib and on IREE, in a process that cannot import edgewise."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
from edgewise.cli import main

pytestmark = pytest.mark.share(1)

EXAMPLES = Path(__file__).parents[2] / "examples" / "deploy"
SCRIPTS = [("on_jaxlib.py", "portable"), ("on_iree.py", "iree")]
nan, inf = np.nan, np.inf
SCORES = [[4, 5.5, nan], [-nan, nan, 1], [-inf, -inf, -inf], [inf, 0, inf], [-1, -0.0, 1e-45]]
ANSWERS = {"result.best": [2, 0, 0, 0, 2], "result.worst": [2, 0, 0, 1, 0]}

_WITHOUT_EDGEWISE = """
import runpy, sys
sys.modules["edgewise"] = None
del sys.argv[0]
sys.path.insert(0, sys.argv[0].rpartition("/")[0])
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("deploy") / "extremes.ewx"
    source = f"{EXAMPLES / 'model.py'}:extremes"
    assert main(["export", source, "--arg", "f32[batch,n]", "-o", str(path)]) == 0
    return path


def run(script, program, *arrays):
    paths = [program.with_name(f"{i}.npy") for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    command = [sys.executable, "-c", _WITHOUT_EDGEWISE, (EXAMPLES / script).as_posix(), program]
    return subprocess.run([*command, *paths], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(("script", "target"), SCRIPTS)
@pytest.mark.share(1)
def test_our_answers_travel_with_the_export(exported, tmp_path, script, target):
    path = tmp_path / exported.name
    assert main(["export", str(exported), "--target", target, "-o", str(path)]) == 0
    done = run(script, path, np.float32(SCORES))
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ANSWERS


def test_an_export_for_iree_does_what_iree_alone_cannot(tmp_path):
    program = ew.trace(lambda x: np.sort(np.sin(x).reshape(-1)), ew.Spec(("n", "m"), "float32"))
    program.save(tmp_path / "sines.ewx", target="iree")
    x = np.float32([[1e20, 2, 3], [4, 5, 6]])
    done = run("on_iree.py", tmp_path / "sines.ewx", x)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout)["result"], np.sort(np.sin(x), None), 1e-6)
    with pytest.raises(ew.BackendError, match="there is no target 'tpu'"):
        program.save(tmp_path / "sines.ewx", target="tpu")


@pytest.mark.parametrize(("script", "target"), SCRIPTS)
def test_a_broken_constraint_is_refused(tmp_path, script, target):
    program = ew.trace(lambda x: ew.top_k(x, 3), ew.Spec("n", "float32"))
    program.save(tmp_path / "top.ewx", target)
    done = run(script, tmp_path / "top.ewx", np.float32([1, 2]))
    assert (done.returncode, done.stdout) == (1, "")
    assert "test_deploy.py:" in done.stderr and "n >= 3 does not hold for {'n': 2}" in done.stderr


def test_the_module_asserts_its_constraints_for_xla(exported, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import bundle
    import on_jaxlib

    with pytest.raises(Exception, match=r"model\.py:10: argmax cannot reduce axis 1 of f32.2,0"):
        on_jaxlib.for_shapes(bundle.read(exported)[1], [(2, 0)])


@pytest.mark.share(1)
def test_the_scripts_refuse_just_the_sizes_that_edgewise_does(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import bundle

    def fn(x, y):
        return x.reshape(-1, 2).max(), (x[1:6:2] + y[:-1]).min()

    program = ew.trace(fn, ew.Spec("in", "float32"), ew.Spec("min_", "float32"))
    program.save(tmp_path / "p.ewx")
    manifest, call, fitting = bundle.read(tmp_path / "p.ewx")[0], program.compile("reference"), 0
    for sizes in np.ndindex(9, 6):
        arrays = [np.zeros(size, np.float32) for size in sizes]
        try:
            call(*arrays)
        except ew.ShapeError:
            with pytest.raises(ValueError, match="does not hold"):
                bundle.check_arguments(manifest, arrays)
        else:
            bundle.check_arguments(manifest, arrays)
            fitting += 1
    assert fitting == 4


@pytest.mark.parametrize(("script", "target"), SCRIPTS)
def test_the_status_says_which_check_failed(tmp_path, script, target):
    specs = ew.Spec("n", "float32"), ew.Spec(2, "int64")
    ew.trace(lambda x, i: x[i], *specs).save(tmp_path / "take.ewx", target)
    done = run(script, tmp_path / "take.ewx", np.float32([1, 2, 3]), np.array([0, 7]))
    assert done.returncode == 1
    assert "index 7" in done.stderr and "size 3" in done.stderr
