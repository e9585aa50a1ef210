"""A histogram finds evenly spaced bins by arithmetic, and must agree with its own edges."""

import numpy as np
import pytest

RANGES = [(-4, 4), (0.1, 0.7), (1e6, 1e6 + 30), (-3e30, 1e30), (np.float32(0.3), np.float32(77.7))]


def counted(x, edges):
    inside = x[(x >= edges[0]) & (x <= edges[-1])]
    return np.bincount(np.searchsorted(edges[1:-1], inside, "right"), minlength=len(edges) - 1)


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("bins", [1, 7, 300])
@pytest.mark.parametrize("limits", RANGES, ids=str)
@pytest.mark.share(6)
def test_elements_on_and_beside_every_edge(jit, limits, bins, dtype, is_given):
    edges = np.histogram_bin_edges(np.zeros(1, dtype), bins, limits)
    x = np.concatenate([edges, *(np.nextafter(edges, end) for end in (-np.inf, np.inf))])
    x = np.resize(x[(x == 0) | (abs(x) > 1e-30)].astype(dtype), 5000)
    x = np.append(x, np.array([np.nan, np.inf, -np.inf], dtype)) if is_given else x
    counts, edges = jit(lambda x: np.histogram(x, bins, limits if is_given else None))(x)
    np.testing.assert_array_equal(counts, counted(x, np.asarray(edges)))


def test_bins_of_subnormal_width(jit):
    x = np.linspace(1e-307, 1e-306, 5000)
    counts, _ = jit(lambda x: np.histogram(x, 1000, (0, 1e-306)))(x)
    np.testing.assert_array_equal(counts, np.histogram(x, 1000, (0, 1e-306))[0])
