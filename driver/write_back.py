"""What a jitted function writes into an argument is one more result, which goes back into it."""

import itertools
import operator
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.driver import array_writes
from edgewise.driver.array import DeviceArray
from edgewise.ir.errors import TraceError

_MOST_WORK = 10_000
"""To tell whether two arrays share an element is NP-complete, so NumPy needs a limit."""


class Write(NamedTuple):
    argument: int
    result: int
    name: str


class ReadOnly(TraceError, ValueError):
    """NumPy raises a ValueError for this."""


def check(
    writes: Iterable[Write], leaves: Sequence[Any], arguments: Sequence[Any], used: Iterable[Any]
) -> None:
    """Before a call runs. The `arguments` were read from the `leaves`; it has `used` from outside.

    The trace took each array to have memory of its own, and holds only if a written one has.
    """
    arrays = [x if isinstance(x, np.ndarray) else y for x, y in zip(leaves, arguments, strict=True)]
    arrays += used
    for position, _, name in writes:
        _check_writable(x := leaves[position], name)
        overlaps = _is_related if type(x) is DeviceArray else _overlaps
        for i, y in enumerate(arrays):
            if i != position and overlaps(x, y):
                other = "another argument" if i < len(leaves) else "an array outside that it uses"
                raise TraceError(
                    f"the function writes into the argument {name}, which overlaps {other}",
                    "pass a copy for one of them",
                )


def _check_writable(x: Any, name: str) -> None:
    if type(x) is DeviceArray:
        array_writes.check_reaches_parents(x)
    elif not isinstance(x, np.ndarray):
        raise TraceError(
            f"cannot write into the argument {name}: a JAX array never changes",
            "pass edgewise.asarray(x), or copy it first in the function, with x = x.copy()",
        )
    elif not x.flags.writeable:
        raise ReadOnly(
            f"assignment destination is read-only: the function writes into the argument {name}",
            "pass a copy, or copy it first in the function, with x = x.copy()",
        )
    elif not (x.flags.forc or _has_distinct_elements(x)):
        raise TraceError(
            f"the function writes into the argument {name}, whose elements overlap each other",
            "pass a copy",
        )


def _has_distinct_elements(x: np.ndarray) -> bool:
    """Each axis must step over all that the finer ones span, as it does in any slice."""
    span = x.itemsize
    for stride, size in sorted(zip(map(abs, x.strides), x.shape, strict=True)):
        if size > 1 and stride < span:
            return False
        span += stride * (size - 1)
    return True


def _overlaps(x: np.ndarray, y: Any) -> bool:
    if not isinstance(y, np.ndarray) or (x.base is None is y.base and x is not y):
        return False
    try:
        return np.shares_memory(x, y, _MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _is_related(x: DeviceArray, y: Any) -> bool:
    """Whether a write into one Array could reach the other."""
    return type(y) is DeviceArray and array_writes.root(x) is array_writes.root(y)


def write_back(writes: Iterable[Write], leaves: Sequence[Any], results: list[Any]) -> None:
    """Puts the new elements into the caller's arrays, and those in their results' places."""
    copies, buffers = [], []
    for position, result, _ in writes:
        x, new = leaves[position], results[result]
        results[result] = x
        if type(x) is DeviceArray:
            buffers.append((x, new))
        else:
            copies.append((x, ..., np.asarray(new)))
    for x, new in buffers:
        array_writes.write(x, lambda _, new=new: new)  # type: ignore[misc]
    # All or none: no signal's handler runs in a loop of C's.
    deque(itertools.starmap(operator.setitem, copies), 0)
