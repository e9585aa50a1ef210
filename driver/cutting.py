"""Cuts a padded result to its true shape."""

from typing import Any

import numpy as np

from edgewise.driver.array import DeviceArray, placement, to_device
from edgewise.ir.types import TensorType


def cut(x: DeviceArray, shape: tuple[int, ...], as_numpy: bool) -> None:
    """It stays the same object, whose end a donation may be watching for."""
    if shape != x.shape:
        box: Any = *[0] * (x.ndim - len(shape)), *map(slice, shape)
        x._take(like_result(x._on_host()[box].copy(), x, as_numpy))


def like_result(array: np.ndarray, result: DeviceArray, as_numpy: bool) -> DeviceArray:
    """Takes over the array. It goes to the result's device unless it would come straight back."""
    device = result._placement.device
    if as_numpy or (type(result._buffer) is np.ndarray):
        return DeviceArray(array, placement(TensorType(array.shape, array.dtype), device))
    return to_device(array, device)
