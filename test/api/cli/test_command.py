import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import jaxlib
import pytest

import edgewise as ew
from edgewise.cli import SUBCOMMANDS, make_parser

SCRIPT = Path(sysconfig.get_path("scripts"), "edgewise")


def test_version_names_jaxlib(edgewise):
    assert edgewise("--version").out == f"edgewise {ew.__version__} (jaxlib {jaxlib.__version__})\n"


@pytest.mark.parametrize("module", SUBCOMMANDS, ids=lambda module: module.__name__)
def test_each_help_has_an_example_that_parses(edgewise, module):
    name = module.__name__.rpartition(".")[2]
    lines = edgewise(name, "--help").out.splitlines()
    example = next(line for line in lines if line.startswith(f"  edgewise {name}"))
    assert make_parser().parse_args(shlex.split(example)[1:]).main is module.main


@pytest.mark.parametrize(
    "line",
    [
        "",
        "compile",
        "dump",
        "dump model.py",
        "dump model.py:pick --arg f32[2",
        "dump model.py:pick --stage final",
        "dump model.py:pick --static 8",
        "dump model.py:pick surplus",
        "dump p.ewir --static k=8",
        "dump p.ewir --target cpu",
        "dump p.ewir --format html --stage hlo",
        "dump model.py:pick --arg f32[2] -o model.py",
        "export model.py:pick --arg f32[2] -o pick.onnx",
        "run model.py:pick x.npy -o out.csv",
        "--vers",
        "opt p.ewir --passes canonicalise",
        "opt p.ewir --passes specialize",
        "run model.py:pick x.npy --backend tpu",
        "run model.py:top x.npy --static k=1 -o two.npy",
    ],
)
def test_wrong_usage_exits_with_2(edgewise, line):
    status, out, err = edgewise(*line.split())
    assert (status, out) == (2, "")
    assert err.startswith("usage: edgewise")


def test_devices_marks_the_defaults(edgewise, monkeypatch):
    monkeypatch.setenv("EDGEWISE_BACKEND", "reference")
    monkeypatch.setenv("EDGEWISE_DEVICE", "cpu")
    status, out, _ = edgewise("devices")
    assert status == 0 and out.startswith("cpu") and out.splitlines()[0].endswith("(default)")
    assert "reference (default)" in out
    monkeypatch.setenv("EDGEWISE_DEVICE", "gpu:999")
    assert edgewise("devices").status == 1


def test_ir_work_starts_without_jax(edgewise):
    Path("p.ewir").write_text(edgewise("dump", "model.py:pick", "--arg", "f32[8,4096]").out)
    script = """if True:
        import sys
        from edgewise.cli import main
        assert main(["opt", "p.ewir", "--passes", "canonicalize,schedule-cpu,decompose"]) == 0
        assert main(["dump", "model.py:pick", "--arg", "f32[8]", "--stage", "scheduled"]) == 0
        assert not {"jax", "jaxlib"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.share(1)
@pytest.mark.parametrize("start", [[SCRIPT], [sys.executable, "-m", "edgewise"]])
def test_an_error_is_not_placed_in_the_launcher(tmp_path, start):
    command = [*start, "dump", "gone.ewir"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("cannot read gone.ewir: No such file")


def test_a_closed_pipe_is_no_error(edgewise):
    reader, writer = os.pipe()
    os.close(reader)
    command = [SCRIPT, "dump", "model.py:pick", "--arg", "f32[2]"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
