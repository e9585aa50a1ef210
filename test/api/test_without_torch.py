"""PyTorch is optional. `make test-torch` has the tests that need it."""

import sys

import pytest

import edgewise as ew


def test_to_torch_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ew.BackendError, match="pip install torch"):
        ew.to_torch(ew.relu)
