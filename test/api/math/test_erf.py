import numpy as np
import pytest
from scipy import special

import edgewise as ew
from edgewise.math import erf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_and_its_gradient(dtype):
    edges = [0, -0.0, 1, -1, 1e-20, 40, 1e30, np.inf, -np.inf]
    x = np.concatenate([np.linspace(-7, 7, 2001), edges, [np.nan]]).astype(dtype)
    y, slope = ew.jit(lambda x: (erf(x), ew.grad(lambda x: erf(x).sum())(x)))(x)
    x, eps = x.astype(np.float64), np.finfo(dtype).eps
    np.testing.assert_allclose(y, special.erf(x), rtol=4 * eps)
    expected = 2 / np.sqrt(np.pi) * np.exp(-x * x)
    np.testing.assert_allclose(slope, expected, rtol=0, atol=100 * eps)
