"""What every test shares: the device under test, and `jit` for each backend."""

import functools
import os

import pytest

import edgewise as ew

os.environ["EDGEWISE_CACHE"] = "off"  # Tests leave the user's own cache alone.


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


@pytest.fixture
def on_reference(monkeypatch):
    """Runs everything in the interpreter, for tests of tracing that have many small cases."""
    monkeypatch.setenv("EDGEWISE_BACKEND", "reference")
