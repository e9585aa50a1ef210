"""Rounds sizes up to buckets, pads a call's arguments to them, and cuts its results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import Argument
from edgewise.driver.array import DeviceArray
from edgewise.driver.cutting import cut
from edgewise.driver.runner import Run
from edgewise.ir import dims
from edgewise.ir.dims import Shape
from edgewise.ir.types import TensorType
from edgewise.passes.transforms.padding.intervals import Interval
from edgewise.runtime import memory

HALF_STEPS_FROM = 256
"""On a longer axis, padding soon costs more than another compile does."""


def bucket_of(size: int) -> Interval:
    """The sizes that share an executable with this one."""
    if size <= 2:
        return Interval(size, size)
    step = 1 << (size - 1).bit_length() - 1 - (size > HALF_STEPS_FROM)
    high = -(-size // step) * step
    return Interval(high - step + 1, high)


def buckets_up_to(largest: int) -> list[Interval]:
    """From the top. The first ends at `largest`."""
    found = [Interval(bucket_of(largest).low, largest)]
    while found[-1].low > 1:
        found.append(bucket_of(found[-1].low - 1))
    return found


class Padded:
    """Runs the executable of one bucket on arguments of their true shapes."""

    def __init__(
        self,
        runner: Run,
        shapes: Mapping[int, tuple[int, ...]],
        count: int,
        results: Mapping[int, Shape],
        places: Mapping[str, tuple[int, int]],
        as_numpy: bool,
    ) -> None:
        """The arguments at `shapes` are padded to those, and the `results` cut to theirs.

        `places` has the argument and the axis of each size that follows the first `count`.
        """
        self._runner, self._shapes, self._count = runner, shapes, count
        self._results, self._places, self._as_numpy = results, places, as_numpy

    def __call__(self, arguments: Sequence[Argument]) -> list[DeviceArray]:
        given: list[Any] = list(arguments)
        sizes = {name: given[i].shape[axis] for name, (i, axis) in self._places.items()}
        blocks: list[np.ndarray] = []
        for i, shape in self._shapes.items():
            given[i] = _padded(given[i], shape, blocks)
        given[self._count : self._count] = [np.array(n, np.int64) for n in sizes.values()]
        results = self._runner(given)
        for r, true in self._results.items():
            cut(results[r], tuple([dims.evaluate(n, sizes) for n in true]), self._as_numpy)
        for block in blocks:
            memory.unstage(block)
        return results


def _padded(x: DeviceArray | np.ndarray, shape: tuple[int, ...], blocks: list[np.ndarray]) -> Any:
    """Any padding would give the same results, but a stale NaN or subnormal would cost time."""
    array = x._on_host() if isinstance(x, DeviceArray) else x
    if array.shape == shape and array.flags.c_contiguous:
        return array
    type = TensorType(shape, array.dtype)
    if type.nbytes < memory.SMALLEST_KEPT:
        padded = np.zeros(shape, array.dtype)
    else:
        padded, block = memory.staging_array(shape, array.dtype)
        blocks.append(block)
        for axis, size in enumerate(array.shape):
            padded[(*map(slice, array.shape[:axis]), slice(size, None))] = 0
    padded[tuple(map(slice, array.shape))] = array
    return padded
