"""Convolution, with a named batch or with every size named. Its gradients reach the other forms."""

import numpy as np
from scipy import signal
from table.record import Difference, Record
from table.records_core import arrays, widely

import edgewise as ew


def convolution(x_shape, weight_shape, stride=1, padding=0, groups=1, batch_only=True, **fields):
    def oracle(x, weight):
        x = np.pad(x, [(0, 0), *[(padding, padding)] * (x.ndim - 2), (0, 0)])
        parts, per_group = np.split(x, groups, -1), weight.shape[-1] // groups
        sizes = [n - taps + 1 for n, taps in zip(x.shape[1:-1], weight.shape[:-2], strict=True)]
        if min(sizes) < 1:
            raise ValueError("the window does not fit")
        y = np.zeros((len(x), *sizes, weight.shape[-1]), x.dtype)
        if x.size and weight.size:  # Otherwise each sum has no terms, which SciPy cannot do.
            for c in range(weight.shape[-1]):
                part, taps = parts[c // per_group], weight[None, ..., c]
                y[..., c : c + 1] = signal.correlate(part, taps, "valid", "direct")
        return y[:, *[slice(None, None, stride)] * (x.ndim - 2)]

    inner = [(0, a) for a in range(1, len(x_shape))] + [(1, a) for a in range(len(weight_shape))]
    return Record(
        "nn.conv",
        lambda x, w: ew.nn.conv({"weight": w}, x, stride=stride, padding=padding, groups=groups),
        arrays(x_shape, weight_shape),
        widely(oracle),
        ("float32", "float64", "bfloat16"),
        differentiable=True,
        static_axes=inner if batch_only else (),
        **fields,
    )


NO_TAPS = Difference("a window needs at least one tap", [(1, 0)], raises=ew.ShapeError)

RECORDS = [
    convolution((2, 6, 5, 3), (3, 2, 3, 4), stride=2, padding=1),
    convolution((3, 7, 4), (3, 2, 6), groups=2),
    convolution((2, 7, 4), (3, 4, 5), padding=1, batch_only=False, when_empty=[NO_TAPS]),
]
