"""Numba uses llvmlite too. Each compiles before, after and while the other does."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np

x = np.random.default_rng(0).standard_normal((50, 1000))

def with_numba(n):
    import numba
    assert numba.njit(lambda x: np.round(x * n).argmax())(x) == np.round(x * n).argmax()

def with_edgewise(n):
    import edgewise as ew
    from edgewise.driver import kernels
    assert ew.jit(lambda x: np.round(x * n).argmax())(x) == np.round(x * n).argmax()
    assert kernels.are_usable()

both = [with_numba, with_edgewise][:: int(sys.argv[1])]
for run in both * 2:
    run(2.0)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda n: both[n % 2](n + 0.5), range(12)))
"""


@pytest.mark.parametrize("order", ["1", "-1"])
def test_in_one_process(order):
    done = subprocess.run([sys.executable, "-c", SCRIPT, order], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
