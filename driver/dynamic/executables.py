"""The executables of one trace with named sizes: one for each bucket that a call has needed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.driver.array import DeviceArray
from edgewise.driver.compile_log import CompileLog, Reason, stage, timing
from edgewise.driver.dynamic.buckets import Padded, bucket_of
from edgewise.driver.dynamic.named import NamedTrace
from edgewise.driver.dynamic.pieces import InPieces, height_for, piece_heights
from edgewise.driver.runner import Run
from edgewise.driver.signature import Call
from edgewise.driver.traces import Found, Guarded, Trace
from edgewise.frontend.capture.watch import Memory
from edgewise.ir import ops
from edgewise.ir.builder import Builder, inline
from edgewise.ir.core import Function
from edgewise.passes.transforms.padding import pad_to_bounds, varying_names
from edgewise.passes.transforms.padding.bucket import Unmasked
from edgewise.passes.transforms.padding.intervals import Bounds, Interval, simplified
from edgewise.passes.transforms.padding.rows import keeps_rows_apart, row_axis
from edgewise.runtime.cache import bounded_cache

MOST_BUCKETS = 512


class Owner(NamedTuple):
    """What the jitted function provides."""

    find: Callable[[Trace, Function, Call, Sequence[Any], Callable[[], None]], Found]
    """Gives a call's executable, for the arguments that it takes. It reports a compile."""
    log: CompileLog
    donated: Collection[str]


class Buckets:
    def __init__(self, named: NamedTrace, owner: Owner, memory: Memory, on_cpu: bool) -> None:
        self.named, self._owner, self._memory = named, owner, memory
        # The first piece would consume what is donated.
        names = named.places if on_cpu and not owner.donated else ()
        self._rows = next((x for x in names if keeps_rows_apart(named.function, x)), None)
        self._unpadded: set[str] = set()
        self._exact_sizes: set[tuple[Interval, ...]] = set()
        self._guarded, self._heights = bounded_cache(MOST_BUCKETS), bounded_cache(MOST_BUCKETS)

    def padded_names(self) -> list[str]:
        return [name for name in self.named.places if name not in self._unpadded]

    def guarded_for(self, sizes: Mapping[str, int], call: Call) -> Guarded:
        while True:
            bounds = {
                name: Interval(n, n) if name in self._unpadded else bucket_of(n)
                for name, n in sizes.items()
            }
            if (rows := self._rows) and sizes[rows]:
                others = tuple(x for name, x in bounds.items() if name != rows)
                heights = self._heights(others, functools.partial(self._pieces, rows, bounds, call))
                bounds[rows] = Interval(1, height_for(sizes[rows], heights))
            try:
                make = functools.partial(self._compile, bounds, call)
                guarded: Guarded = self._guarded(tuple(bounds.values()), make)
                return guarded
            except Unmasked as error:
                self._unpadded |= error.names
                self._owner.log.stays_exact(Reason(error.message, error.location))

    def _pieces(self, rows: str, bounds: Bounds, call: Call) -> list[int]:
        pairs = zip(call.arguments, self.named.function.params, strict=True)
        shared = (x for x, param in pairs if row_axis(param, rows) is None)
        copied = sum(x.nbytes for x in shared if type(x) is np.ndarray)
        return piece_heights(self.named.function, rows, bounds, copied)

    @timing()
    def _compile(self, bounds: Bounds, call: Call) -> Guarded:
        named, names = self.named, varying_names(bounds)
        with stage("padding"):
            function = pad_to_bounds(named.function, bounds)
        true = (tuple(simplified(n, bounds) for n in x.shape) for x in named.function.results)
        cut = {r: shape for r, shape in enumerate(true) if shape != function.results[r].shape}
        function = _unlike_params(function, cut) if self._owner.donated else function
        shapes = {
            i: function.params[i].type.static_shape
            for i, _, size in named.axes
            if not (isinstance(size, int) and type(call.arguments[i]) is DeviceArray)
        }
        taken = [*call.arguments, *[np.array(0)] * len(names)]
        for i, shape in shapes.items():
            taken[i] = np.empty(shape, taken[i].dtype)
        count = functools.partial(self._count, bounds)
        found = self._owner.find(named.trace, function, call, taken, count)
        entry, places = found.entry, {name: named.places[name] for name in names}
        run: Run = Padded(entry.runner, shapes, len(call.arguments), cut, places, entry.as_numpy)
        if rows := self._rows:
            run = InPieces(run, named.function, rows, bounds[rows].high, entry.as_numpy)
        return named.guarded(found._replace(entry=entry._replace(runner=run)))

    def _count(self, bounds: Bounds) -> None:
        """A new trace and a new exact size are unplanned. One more bucket of theirs is not."""
        self._memory.compiles += not self._exact_sizes
        exact = tuple(bound for name, bound in bounds.items() if name in self._unpadded)
        if exact not in self._exact_sizes:
            self._exact_sizes.add(exact)
            self._owner.log.count_unplanned()


def _unlike_params(function: Function, results: Collection[int]) -> Function:
    """Padding could give a result a donor's type, and so make it pass for the donor's new value.

    Leading axes of size 1 tell them apart.
    """
    types = set(function.param_types)
    if types.isdisjoint(function.results[r].type for r in results):
        return function
    with Builder() as builder:
        values = inline(function, builder.params_like(function))
        for r in results:
            while values[r].type in types:
                values[r] = ops.reshape(values[r], shape=(1, *values[r].shape))
        return builder.finish(values, function.name)
