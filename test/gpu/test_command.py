"""The command, with the plugin and no card, in an environment that says nothing of platforms."""

import os
import subprocess
import sys

import pytest

from edgewise.runtime.jaxlib_private import has_nvidia_driver

pytestmark = pytest.mark.skipif(has_nvidia_driver(), reason="this machine has a card")


@pytest.fixture
def edgewise(tmp_path):
    (tmp_path / "model.py").write_text("def ratio(a, b):\n    return a / b\n")
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "TF_"))}

    def command(*arguments, **environment):
        return subprocess.run(
            [sys.executable, "-m", "edgewise", *arguments],
            cwd=tmp_path,
            env=plain | environment,
            capture_output=True,
            text=True,
        )

    return command


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("--target gpu --stage hlo", ["kind=kLoop", "f64[8]{0} divide"]),
        ("--target gpu --stage ptx", [".target sm_90", "div.rn.f64"]),
        ("--stage ptx --card T4", [".target sm_75"]),
    ],
)
@pytest.mark.share(1)
def test_dump(edgewise, options, shown):
    run = edgewise("dump", "model.py:ratio", *["--arg", "f32[8]"] * 2, *options.split())
    assert (run.returncode, run.stderr) == (0, "")
    assert all(text in run.stdout for text in shown)


@pytest.mark.share(1)
@pytest.mark.parametrize("environment", [{"JAX_PLATFORMS": "cuda"}, {"EDGEWISE_DEVICE": "gpu"}])
def test_a_missing_card_is_named(edgewise, environment):
    run = edgewise("devices", **environment)
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert "no NVIDIA driver shows a card" in run.stdout + run.stderr
