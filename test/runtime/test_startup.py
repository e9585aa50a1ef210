"""A GPU that does not start, with a stand-in for JAX's CUDA plugin, in processes of their own."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from workloads import in_child

import edgewise as ew
from edgewise.runtime import devices, xla
from edgewise.runtime.devices import CPU, Device

pytestmark = pytest.mark.skipif(
    "EDGEWISE_DEVICE" in os.environ or sys.platform != "linux", reason="it needs no real plugin"
)

NO_CUDNN = """
def initialize():
    raise RuntimeError("Unable to load cuDNN. Is it installed?")
"""
NO_MEMORY = """
from jax.extend.backend import register_backend_factory

def client():
    raise RuntimeError("INTERNAL: CUDA_ERROR_OUT_OF_MEMORY: out of memory")

def initialize():
    register_backend_factory("cuda", client, priority=500, fail_quietly=False)
"""
SCRIPT = """
    import sys
    from jax._src import hardware_utils
    import edgewise as ew

    hardware_utils.has_visible_nvidia_gpu = lambda: sys.argv[1] == "True"
    for device in sys.argv[2:]:
        try:
            print(ew.asarray([1], device=None if device == "default" else device).device)
        except ew.BackendError as error:
            print(error.message, "|", error.hint)
"""


@pytest.fixture
def start(tmp_path):
    def run(*devices, plugin="", card=True, **environment):
        if plugin:
            (tmp_path / "cuda_stand_in.py").write_text(plugin)
            (info := tmp_path / "stand_in-1.dist-info").mkdir()
            (info / "METADATA").write_text("Name: stand-in\nVersion: 1\n")
            (info / "entry_points.txt").write_text("[jax_plugins]\nxla_cuda13 = cuda_stand_in\n")
        plain = {name: x for name, x in os.environ.items() if name != "JAX_PLATFORMS"}
        done = in_child(SCRIPT, card, *devices, env=plain | {"PYTHONPATH": tmp_path} | environment)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return done.stdout.splitlines(), done.stderr

    return run


@pytest.mark.parametrize(
    ("plugin", "cause", "way_out"),
    [(NO_CUDNN, "Unable to load cuDNN", ".[cuda]"), (NO_MEMORY, "OUT_OF_MEMORY", "PREALLOCATE")],
    ids=["no cuDNN", "no memory"],
)
@pytest.mark.share(1)
def test_a_gpu_that_fails_gives_the_cause_and_the_way_out(start, plugin, cause, way_out):
    (named, default, again, gpu), log = start("cpu", "default", "default", "gpu", plugin=plugin)
    assert named == default == again == "cpu"
    assert gpu.startswith("the GPU failed to start") and cause in gpu and way_out in gpu
    assert log.count("edgewise runs on the CPU") == log.count(cause) == 1


@pytest.mark.share(0)
def test_a_machine_without_a_card_is_not_warned(start):
    (default, gpu), log = start("default", "gpu", plugin=NO_CUDNN, card=False)
    assert (default, log) == ("cpu", "") and "no NVIDIA driver shows a card" in gpu


def test_jax_platforms_names_a_gpu_that_is_not_there(start):
    (default, cpu), _ = start("default", "cpu", card=False, JAX_PLATFORMS="cuda")
    assert "CUDA plugin is not installed" in default and "unset JAX_PLATFORMS" in default
    assert "no CPU" in cpu and "JAX_PLATFORMS is 'cuda', which leaves it out" in cpu


def test_a_gpus_cache_key_holds_the_version_of_cudnn(monkeypatch):
    keys, handle = [], devices.handle(CPU)
    module = ew.trace(np.negative, np.ones(2)).stablehlo().encode()
    monkeypatch.setattr(devices, "handle", lambda _: handle)
    monkeypatch.setattr(xla.DiskCache, "load", lambda _, key: keys.append(key))
    for version in (91000, 91000, 91200):
        found = SimpleNamespace(cudnn_get_version=lambda v=version: v, cublas_get_version=lambda: 1)
        monkeypatch.setattr("jax._src.lib.cuda_versions", found)
        xla.compile_module(module, Device("gpu"), False)
    assert keys[0] == keys[1] != keys[2]
