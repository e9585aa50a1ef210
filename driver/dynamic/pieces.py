"""Runs a large batch a few rows at a time, where the function keeps its rows apart.

The arrays of a piece stay in the processor's caches, only the last piece is padded, and one
executable serves all larger batches.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import Argument
from edgewise.driver.array import DeviceArray
from edgewise.driver.cutting import like_result
from edgewise.driver.dynamic.buckets import bucket_of
from edgewise.driver.runner import Run
from edgewise.ir.core import Function
from edgewise.passes.transforms.padding.intervals import Bounds, Interval
from edgewise.passes.transforms.padding.rows import bytes_stored, row_axis

BYTES_PER_CORE = 2**20
SMALLEST_PIECE = 2**16
"""Below so many bytes, a second call costs more than the rows do."""


def piece_heights(function: Function, name: str, bounds: Bounds, copied: int) -> list[int]:
    """How many rows a piece may have, from the most: a power of two, and each quarter of that.

    Each piece reads the weights again and has `copied` bytes staged, so none is smaller than those.
    """
    each, weights = bytes_stored(function, name, {**bounds, name: Interval(1, 1)})
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    least = max(SMALLEST_PIECE, weights, copied)
    most = max(BYTES_PER_CORE * (cores or 1), least) // max(each, 1)
    heights = [1 << max(most, 1).bit_length() - 1]
    while heights[-1] // 4 * each >= least:
        heights.append(heights[-1] // 4)
    return heights


def height_for(count: int, heights: Sequence[int]) -> int:
    """The tallest piece that these rows would more than half fill, or else their bucket's size."""
    return next((height for height in heights if 2 * count > height), bucket_of(count).high)


class InPieces:
    def __init__(
        self, run: Run, function: Function, name: str, height: int, as_numpy: bool
    ) -> None:
        """`run` takes up to `height` rows."""
        self._run, self._height, self._as_numpy = run, height, as_numpy
        self._split = _row_axes(function.params, name)
        self._joined = _row_axes(function.results, name)
        self._first = next(iter(self._split.items()))

    def __call__(self, arguments: Sequence[Argument]) -> list[DeviceArray]:
        given: list[Any] = list(arguments)
        count = given[self._first[0]].shape[self._first[1]]
        if count <= self._height:
            return self._run(arguments)
        whole = {i: x._on_host() if type(x := given[i]) is DeviceArray else x for i in self._split}
        pieces = []
        for start in range(0, count, self._height):
            for i, axis in self._split.items():
                given[i] = whole[i][(slice(None),) * axis + (slice(start, start + self._height),)]
            pieces.append(self._run(given))
        results = pieces[0]
        for r, axis in self._joined.items():
            joined = np.concatenate([piece[r]._on_host() for piece in pieces], axis)
            results[r] = like_result(joined, results[r], self._as_numpy)
        return results


def _row_axes(values: Sequence[Any], name: str) -> Mapping[int, int]:
    return {i: axis for i, x in enumerate(values) if (axis := row_axis(x, name)) is not None}
