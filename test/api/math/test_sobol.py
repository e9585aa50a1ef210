"""Sobol's points, against TensorFlow's and SciPy's."""

import numpy as np
import pytest
from scipy.stats import qmc

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")


def test_tensorflows_points():
    """TensorFlow 2.22 gave these for sobol_sample(4, 4, 1000)."""
    points = np.asarray(ew.math.sobol_sample(4, 4, 1000))
    expected = [
        [737, 611, 19, 181],
        [993, 355, 787, 949],
        [481, 867, 275, 437],
        [353, 483, 147, 309],
    ]
    np.testing.assert_array_equal(points * 1024, np.float32(expected), strict=True)


@pytest.mark.parametrize(("dim", "skip"), [(21200, 0), (40, 2**20 - 3)])
@pytest.mark.share(1)
def test_scipys_points(dim, skip):
    expected = qmc.Sobol(dim, scramble=False).fast_forward(skip + 1).random(16)
    np.testing.assert_array_equal(ew.math.sobol_sample(dim, 16, skip, "float64"), expected)


def test_skip_may_be_traced():
    blocks = ew.vmap(lambda skip: ew.math.sobol_sample(3, 5, skip))(np.arange(0, 20, 5))
    np.testing.assert_array_equal(blocks.reshape(20, 3), ew.math.sobol_sample(3, 20))


def test_the_last_point():
    index = 2**31 - 2
    mirrored = int(f"{index ^ index >> 1:031b}"[::-1], 2)
    assert ew.math.sobol_sample(1, 1, index - 1, "float64").item() == mirrored / 2**31
    with pytest.raises(ew.BoundsError, match="the sequence ends"):
        ew.math.sobol_sample(1, 1, index)
