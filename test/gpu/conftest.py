"""`make test-gpu-compiled`: each test runs for each card, on the backend of simulated.py."""

import pytest
from gpu import simulated

from edgewise.runtime.gpu_compiler import CARDS


@pytest.fixture(params=CARDS)
def card(request):
    """Its name, which is also that of the default backend."""
    with simulated.by_default(simulated.backend_for(request.param)):
        yield request.param
