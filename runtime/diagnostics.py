"""What another compiler cannot do with a module, as errors about the user's program."""

import bisect
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edgewise.ir import dims, ops
from edgewise.ir.calls import Call
from edgewise.ir.core import Function, Op
from edgewise.ir.errors import BackendError
from edgewise.ir.ops.rules import pick

MAX_NAMED_SIZE = 2**31 - 1
"""StableHLO's `get_dimension_size` gives 32 bits."""

_CAUSE = r"error: |ERROR: |: [A-Z_]+; "
"""What stands before the reason, in a report from MLIR, from LLVM and from IREE's runtime."""


def blame(
    backend: str, report: str, function: Function, fails: Callable[[Function], bool] | None = None
) -> BackendError:
    """Names the op whose place the report mentions first. The whole report becomes a note.

    If it mentions none, `fails` is asked about shorter functions, to find the op by bisection.
    """
    lines = [line.strip() for line in report.splitlines() if line.strip()] or ["no reason given"]
    cause = next((line for line in lines if re.search(_CAUSE, line)), lines[-1])
    cause = re.split(_CAUSE, cause)[-1][:300]
    places = {
        (report.find(f"{op.location.file}{quote}:{op.location.line}:"), op.location)
        for op in function.walk()
        for quote in ("", '"')
        if op.location
    }
    found = [(at, location) for at, location in places if at >= 0]
    location = min(found, key=lambda pair: (pair[0], pair[1].origin))[1] if found else None
    if location is None and fails is not None and function.ops:
        location = _first_to_fail(function, fails).location
    what = (location and location.origin) or function.name
    error = BackendError(f"{backend} cannot run {what}: {cause}", 'use backend="xla"', location)
    error.add_note("\n".join(line[:300] for line in lines[:20]))
    return error


def _first_to_fail(function: Function, fails: Callable[[Function], bool]) -> Op:
    counts = range(1, len(function.ops))
    return function.ops[bisect.bisect_left(counts, True, key=lambda n: fails(function.prefix(n)))]


class SizeLimit:
    """Refuses a call in which some op would work on more than `limit` elements."""

    def __init__(
        self, backend: str, function: Function, limit: int, *, counts_products: bool = False
    ) -> None:
        self._backend, self._function, self._limit = backend, function, limit
        self._first_with_count: dict[dims.Dim, Op] = {}
        for op in function.walk():
            for count in _counts(op, counts_products):
                self._first_with_count.setdefault(count, op)

    def check(self, arrays: Sequence[np.ndarray]) -> None:
        sizes = self._function.sizes_in(arrays)
        for name, length in sizes.items():
            if length > MAX_NAMED_SIZE:
                raise BackendError(
                    f"{name} is {length:,}, and the {self._backend} backend takes named sizes of "
                    f"at most {MAX_NAMED_SIZE:,}",
                    'use backend="xla"',
                )
        for size, op in self._first_with_count.items():
            if (count := int(dims.substitute(size, sizes))) > self._limit:
                raise BackendError(
                    f"{Call.of(op).name} works on {count:,} "
                    f"elements, and the {self._backend} backend takes at most {self._limit:,}",
                    'use smaller arrays, or backend="xla"',
                    op.location,
                )


def _counts(op: Op, products: bool) -> Iterator[dims.Dim]:
    if products and op.kind is ops.dot:
        yield op.result.type.size * dims.product(pick(op.operands[0].shape, op.attrs["left"]))
    if products and op.kind is ops.conv:
        yield op.result.type.size * dims.product(op.operands[1].shape[:-1])
    yield from (x.type.size for x in (*op.operands, *op.results))
