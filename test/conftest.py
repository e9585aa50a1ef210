"""What every test shares: the device under test, `jit` for each backend, and the options."""

import collections
import functools
import gc
import hashlib
import os
import sys
from pathlib import Path

import pytest
from snippets import ROOT
from table.seed import SeedReport, source_seed

import edgewise as ew
from edgewise.driver.runner import Runner
from edgewise.driver.targets import TARGETS
from edgewise.frontend.capture.tracing import Capture

os.environ["EDGEWISE_CACHE"] = "off"  # Tests leave the user's own cache alone.
gc.set_threshold(50_000)  # By default, the collector takes a twentieth of the run.

# `python -m pytest` adds the root, where the source folder api/ would hide test/api/.
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT.resolve()]


def pytest_addoption(parser):
    """These are here since pytest loads test/table/conftest.py in time only if it is named."""
    group = parser.getgroup("which cases run")
    group.addoption("--all", action="store_true", help="run every case on every backend")
    group.addoption("--quick", action="store_true", help="run only the share of tests marked so")
    group.addoption("--each", action="store_true", help="run each record on every backend")
    group.addoption("--backends", help="names, with commas between; by default all")
    group.addoption(
        "--share",
        default=source_seed(ROOT),
        metavar="SEED",
        help="the seed that picks the share of cases; by default a hash of edgewise's source",
    )


def pytest_configure(config):
    config.pluginmanager.register(SeedReport(config))


@pytest.hookimpl(tryfirst=True)  # Before xdist adds its groups to the names.
def pytest_collection_modifyitems(config, items):
    """With --quick, a test or a module marked `share(n)` keeps the n cases that the seed picks."""
    if not config.getoption("quick"):
        return
    seed, taken, dropped = config.getoption("share"), collections.Counter(), set()

    def rank(item):
        """The cases of an xdist group share one compile, so they are picked together."""
        batch = item.get_closest_marker("xdist_group")
        return hashlib.sha256(f"{batch.args if batch else item.nodeid}{seed}".encode()).digest()

    for item in sorted(items, key=rank):
        if closest := next(item.iter_markers_with_node("share"), None):
            node, share = closest
            group = item.function if node is item else node
            taken[group] += 1
            if taken[group] > share.args[0]:
                dropped.add(item)
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def pytest_sessionstart(session):
    """A run that asks for a device that is missing must not pass on the CPU or by skipping."""
    if device := os.environ.get("EDGEWISE_DEVICE"):
        try:
            ew.asarray(0, device=device)
        except ew.BackendError as error:
            pytest.exit(f"EDGEWISE_DEVICE={device}: {error}", pytest.ExitCode.TESTS_FAILED)


@pytest.fixture(params=["xla", "reference"])
def backend(request):
    return request.param


@pytest.fixture
def jit(backend):
    """`edgewise.jit` for each backend in turn."""
    return functools.partial(ew.jit, backend=backend)


@pytest.fixture(params=[*TARGETS, "reference"])
def on_target(request):
    """`edgewise.jit` for each target in turn, and for the interpreter, which has none."""
    if request.param not in TARGETS:
        return functools.partial(ew.jit, backend=request.param)
    is_bound = "gpu" not in TARGETS[request.param].devices and "EDGEWISE_DEVICE" in os.environ
    return functools.partial(ew.jit, target=request.param, device="cpu" if is_bound else None)


@pytest.fixture
def on_reference(monkeypatch):
    """Runs everything in the interpreter, for tests of tracing that have many small cases."""
    monkeypatch.setenv("EDGEWISE_BACKEND", "reference")


@pytest.fixture
def compiles(monkeypatch):
    """The parameters of each function that is compiled from here on."""
    names = []
    build = Runner.__init__

    def noting(self, built, device, parameters, *rest):
        names.append(parameters)
        build(self, built, device, parameters, *rest)

    monkeypatch.setattr(Runner, "__init__", noting)
    return names


@pytest.fixture
def traces(monkeypatch):
    """The name of each function that is traced from here on. A list of its own is an effect."""
    names = []
    start = Capture.__init__

    def noting(self, fn, parameters, name="", *rest, **options):
        names.append(name)
        start(self, fn, parameters, name, *rest, **options)

    monkeypatch.setattr(Capture, "__init__", noting)
    return names
