"""The number of CPU devices is fixed when jax starts, so these tests run in their own processes."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.share(1)

HERE = Path(__file__).parent


def start(devices, *arguments):
    settings = {
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_PLATFORMS": "cpu",
        "EDGEWISE_DEVICE": "cpu",
        "EDGEWISE_BACKEND": "xla",
    }
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), "\n".join(outputs)
    return outputs


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_on_four_devices(pytestconfig):
    options = ["-q", "-p", "no:cacheprovider", f"--share={pytestconfig.getoption('share')}"]
    options += ["--quick"] * pytestconfig.getoption("quick")
    (output,) = finish(start(4, "-m", "pytest", *options, HERE / "on_four_devices.py"))
    assert " passed" in output


def test_in_two_processes(tmp_path):
    port = free_port()
    outputs = finish(*(start(2, HERE / "in_each_process.py", port, n, tmp_path) for n in range(2)))
    assert all("done" in output for output in outputs)


@pytest.mark.share(0)
def test_the_example_learns_the_same_in_one_process_and_in_two():
    example, port = HERE.parents[1] / "examples" / "data_parallel.py", free_port()
    (alone,) = finish(start(1, example, "--steps", 20))
    joined = ["--steps", 20, "--coordinator", f"127.0.0.1:{port}", "--processes", 2, "--process"]
    first, _ = finish(*(start(2, example, *joined, n) for n in range(2)))
    losses = [
        [float(line.split()[-1]) for line in text.splitlines() if " loss " in line]
        for text in (alone, first)
    ]
    assert "4 devices" in first
    assert losses[0][-1] < losses[0][0]
    assert max(abs(a - b) for a, b in zip(*losses, strict=True)) < 1e-3
