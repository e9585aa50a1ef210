"""A trace with named sizes: the calls that it stands for, and its executable for each bucket."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.driver.array import DeviceArray
from edgewise.driver.compile_log import CompileLog, Reason, stage, timing
from edgewise.driver.compiled import Run
from edgewise.driver.dynamic.axes import Axes
from edgewise.driver.dynamic.buckets import Padded, bucket_of
from edgewise.driver.dynamic.pieces import InPieces, height_for, piece_heights
from edgewise.driver.live import LiveCall
from edgewise.driver.signature import Call
from edgewise.driver.spec import Spec, types_of
from edgewise.driver.traces import Found, Guarded, Trace
from edgewise.ir import dims
from edgewise.ir.core import Function
from edgewise.ir.dims import Dim
from edgewise.ir.errors import TraceError
from edgewise.ir.example import Condition, Example, following
from edgewise.ir.types import TensorType, substitute
from edgewise.passes.rewriter import remove_dead_code
from edgewise.passes.transforms.lift_constants import outline
from edgewise.passes.transforms.padding import pad_to_bounds, varying_names
from edgewise.passes.transforms.padding.bucket import Unmasked
from edgewise.passes.transforms.padding.intervals import Interval, simplified
from edgewise.passes.transforms.padding.rows import keeps_rows_apart, row_axis
from edgewise.passes.transforms.specialize import specialize
from edgewise.runtime.cache import bounded_cache

MOST_BUCKETS = 512

Find = Callable[[Trace, Function, Call, Sequence[Any]], Found]
"""Gives the executable for a call. It is also told the arguments that the function takes."""


class NamedTrace:
    def __init__(
        self, call: Call, axes: Axes, exact: Trace, find: Find, log: CompileLog, may_split: bool
    ) -> None:
        """`exact` is this call's own trace. Raises whatever keeps names from standing for it."""
        types = _named_types(call, axes)
        self._axes = [(i, axis, types[i].shape[axis]) for i in types for axis in sorted(axes[i])]
        example = Example({str(n): call.arguments[i].shape[axis] for i, axis, n in self._axes})
        arguments = [types.get(i, x) for i, x in enumerate(call.arguments)]
        with following(example):
            live = LiveCall(call._replace(arguments=arguments))
        if live.obstacle:
            live.undo()
            raise TraceError(f"it {live.obstacle.what}", location=live.obstacle.location)
        self._trace, function = live.trace, live.trace.function
        required = [Condition(x.left, x.relation, x.right) for x in function.constraints]
        for constraint in function.constraints:
            constraint.impose(example.sizes)
        if not self._trace.has_results_of(exact, example.sizes):
            raise TraceError("what it returns or prints is made from a size")

        same = _unified([*required, *example.assumed])
        self._function = remove_dead_code(specialize(function, same))
        self._required, self._assumed = _open(required, same), _open(example.assumed, same)
        self._axes = [(i, axis, dims.substitute(n, same)) for i, axis, n in self._axes]
        self._places = {str(n): (i, a) for i, a, n in self._axes if not isinstance(n, int)}
        names = self._places if may_split else ()
        self._rows = next((name for name in names if keeps_rows_apart(self._function, name)), None)
        self._heights = bounded_cache(MOST_BUCKETS)
        self._find, self._log = find, log
        self._unpadded: set[str] = set()
        self._exact_sizes: set[tuple[Interval, ...]] = set()
        self._is_fixed = bool(example.fixed)
        for name, place in itertools.islice(example.fixed.items(), 1):
            log.stays_exact(Reason(f"it needs the size {name} as a number", place))
        self.guards = live.guards()
        self._guarded = self._trace.guard(self.guards)
        self._buckets = bounded_cache(MOST_BUCKETS)
        live.count_garbage(outline(function).constants)

    def sizes_in(self, arguments: Sequence[Any]) -> dict[str, int] | None:
        """The size of each name, if the trace stands for a call with these shapes."""
        sizes = {name: arguments[i].shape[axis] for name, (i, axis) in self._places.items()}
        fits = all(arguments[i].shape[a] == dims.evaluate(n, sizes) for i, a, n in self._axes)
        return (
            sizes if fits and all(x.holds(sizes) for x in self._assumed + self._required) else None
        )

    def refuses(self, sizes: Mapping[str, int]) -> bool:
        """Whether the function takes the same path at these sizes, and they do not fit it."""
        takes_path = all(x.holds(sizes) for x in self._assumed)
        return takes_path and not all(x.holds(sizes) for x in self._required)

    def padded_names(self) -> list[str]:
        return [name for name in self._places if name not in self._unpadded]

    def shapes_at(self, sizes: Mapping[str, int]) -> dict[int, tuple[int, ...]]:
        """Those of the arguments that have dynamic axes."""
        return {i: substitute(self._function.params[i].shape, sizes) for i, _, _ in self._axes}

    def guarded_for(self, sizes: Mapping[str, int], call: Call) -> Guarded:
        while True:
            bounds = {
                name: Interval(n, n) if name in self._unpadded else bucket_of(n)
                for name, n in sizes.items()
            }
            if self._rows and sizes[self._rows]:
                heights = self._heights_for(self._rows, bounds, call)
                bounds[self._rows] = Interval(1, height_for(sizes[self._rows], heights))
            try:
                make = functools.partial(self._compile, bounds, call)
                guarded: Guarded = self._buckets(tuple(bounds.values()), make)
                return guarded
            except Unmasked as error:
                self._unpadded |= error.names
                self._log.stays_exact(Reason(error.message, error.location))

    def _heights_for(self, rows: str, bounds: Mapping[str, Interval], call: Call) -> list[int]:
        def find() -> list[int]:
            pairs = zip(call.arguments, self._function.params, strict=True)
            shared = (x for x, param in pairs if row_axis(param, rows) is None)
            copied = sum(x.nbytes for x in shared if type(x) is np.ndarray)
            return piece_heights(self._function, rows, bounds, copied)

        heights: list[int] = self._heights(
            tuple(x for name, x in bounds.items() if name != rows), find
        )
        return heights

    @timing()
    def _compile(self, bounds: Mapping[str, Interval], call: Call) -> Guarded:
        with stage("padding"):
            function = pad_to_bounds(self._function, bounds)
        shapes = {
            i: function.params[i].type.static_shape
            for i, _, size in self._axes
            if not (isinstance(size, int) and type(call.arguments[i]) is DeviceArray)
        }
        names = varying_names(bounds)
        taken = [
            np.empty(shapes[i], x.dtype) if i in shapes else x for i, x in enumerate(call.arguments)
        ]
        found = self._find(self._trace, function, call, [*taken, *[np.array(0)] * len(names)])
        exact = tuple(bound for name, bound in bounds.items() if name in self._unpadded)
        if (exact or self._is_fixed) and exact not in self._exact_sizes:
            self._exact_sizes.add(exact)
            self._log.count_unplanned()
        true = (tuple(simplified(n, bounds) for n in x.shape) for x in self._function.results)
        results = {r: s for r, s in enumerate(true) if s != function.results[r].shape}
        places = {name: self._places[name] for name in names}
        entry = found.entry
        runner: Run = Padded(entry.runner, shapes, len(taken), results, places, entry.as_numpy)
        if rows := self._rows:
            runner = InPieces(runner, self._function, rows, bounds[rows].high, entry.as_numpy)
        return self._guarded(found._replace(entry=entry._replace(runner=runner)))


def _named_types(call: Call, axes: Axes) -> dict[int, TensorType]:
    names, leaves = call.signature.leaf_names(call.structure), sorted(axes)
    specs = [
        Spec([None if a in axes[i] else n for a, n in enumerate(x.shape)], x.dtype)
        for i, x in ((i, call.arguments[i]) for i in leaves)
    ]
    return dict(zip(leaves, types_of(specs, [names[i] for i in leaves]), strict=True))


def _unified(conditions: Iterable[Condition]) -> dict[str, Dim]:
    """For each name that must equal a number or another name, that one."""
    classes: dict[Dim, set[Dim]] = {}
    for left, _, right in (x for x in conditions if x.relation == "=="):
        merged = classes.get(left, {left}) | classes.get(right, {right})
        classes |= dict.fromkeys(merged, merged)
    same: dict[str, Dim] = {}
    for size, equal in classes.items():
        if name := dims.name_of(size):
            plain = (x for x in equal if isinstance(x, int) or dims.name_of(x))
            same[name] = min(plain, key=lambda x: (not isinstance(x, int), repr(x)))
    return same


def _open(conditions: Iterable[Condition], same: Mapping[str, Dim]) -> list[Condition]:
    """Those that say more than that these sizes are the same."""
    left = dict.fromkeys(Condition(*substitute(tuple(x), same)) for x in conditions)
    return [x for x in left if dims.names_in(x.left - x.right)]
