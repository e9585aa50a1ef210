"""The calls of one function with dynamic axes, and the named traces that serve them."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.driver.arguments import stand_in
from edgewise.driver.compile_log import CompileLog, Reason
from edgewise.driver.dynamic import axes as finding
from edgewise.driver.dynamic.axes import Axes, key_without, shape_of
from edgewise.driver.dynamic.buckets import buckets_up_to
from edgewise.driver.dynamic.named import MOST_BUCKETS, Find, NamedTrace
from edgewise.driver.signature import Call
from edgewise.driver.traces import Guarded, Trace
from edgewise.ir.errors import EdgewiseError, TraceError
from edgewise.runtime.cache import bounded_cache

_MOST_TRACES = 128


class Ready(NamedTuple):
    trace: NamedTrace
    guarded: Guarded
    found: list[Any]
    """What the guards found."""


class _Family:
    """The calls that have one structure, and arguments of the same ranks."""

    def __init__(self, axes: Axes, call: Call) -> None:
        self.axes, self.first_shapes = axes, list(map(shape_of, call.arguments))
        self._traces = bounded_cache(_MOST_TRACES)

    def traces(self, call: Call, axes: Axes) -> list[NamedTrace]:
        key = list(call.keys)
        for i, dynamic in axes.items():
            key[i] = key_without(dynamic, call.arguments[i])
        found: list[NamedTrace] = self._traces(tuple(key), list)
        return found


class DynamicCalls:
    def __init__(
        self,
        asked: Mapping[str, Sequence[int]] | None,
        donated: Collection[str],
        find: Find,
        log: CompileLog,
    ) -> None:
        """If no axes are `asked` for, an array's first is dynamic, and others once they change."""
        self._asked, self._donated, self._find, self._log = asked, donated, find, log
        self._families = bounded_cache(_MOST_TRACES)
        self._lock = threading.Lock()

    def _family(self, call: Call) -> _Family:
        def make() -> _Family:
            if self._asked is not None:
                return _Family(finding.named_axes(self._asked, call), call)
            return _Family(
                dict.fromkeys(finding.bare_arrays(call, self._donated), frozenset([0])), call
            )

        key: Hashable = call.structure, *(getattr(x, "ndim", None) for x in call.arguments)
        family: _Family = self._families(key, make)
        return family

    def _widen(self, family: _Family, more: Iterable[tuple[int, int]]) -> None:
        with self._lock:
            if self._asked is None:
                family.axes = finding.joined(family.axes, more)

    def ready(self, call: Call) -> Ready | None:
        """What runs the call without its Python, if an earlier trace stands for it."""
        family = self._family(call)
        traces = family.traces(call, family.axes)
        for trace in tuple(traces):
            if (sizes := trace.sizes_in(call.arguments)) is None:
                continue
            if (found := call.check(trace.guards)) is not None:
                return Ready(trace, trace.guarded_for(sizes, call), found)
            with contextlib.suppress(ValueError):  # Another thread has seen it too.
                traces.remove(trace)
        return None

    def traced(self, call: Call, exact: Trace, on_cpu: bool) -> Ready | None:
        """Traces again, with names. The `exact` trace must have shown that there is no effect."""
        family = self._family(call)
        shapes = enumerate(zip(family.first_shapes, map(shape_of, call.arguments), strict=True))
        self._widen(family, ((i, a) for i, (x, y) in shapes for a in range(len(x)) if x[a] != y[a]))
        if not (axes := family.axes):
            return None
        may_split = on_cpu and not self._donated  # The first piece would consume the donors.
        try:
            trace = NamedTrace(call, axes, exact, self._find, self._log, may_split)
        except Exception as error:
            self._log.stays_exact(_as_reason(error))
            return None
        traces = family.traces(call, axes)
        traces.append(trace)  # One that another thread has just added is found first.
        del traces[:-_MOST_TRACES]
        if (ready := self.ready(call)) and ready.trace is not trace:
            with contextlib.suppress(ValueError):
                traces.remove(trace)
        return ready

    def declare(self, call: Call, specs: Iterable[int]) -> None:
        """Before any call has shown which axes change, those of Specs and bare arrays all may."""
        leaves = {*specs, *finding.bare_arrays(call, self._donated)}
        axes = ((i, axis) for i in leaves for axis in range(len(shape_of(call.arguments[i]))))
        self._widen(self._family(call), axes)

    def precompile(
        self, largest: Call, trace: NamedTrace, trace_anew: Callable[[Call], Any]
    ) -> None:
        """Tries both ends of each bucket, since the function may take another path at one."""
        sizes, names = trace.sizes_in(largest.arguments) or {}, trace.padded_names()
        buckets = [buckets_up_to(sizes[name]) for name in names]
        if (count := math.prod(map(len, buckets))) > MOST_BUCKETS:
            raise TraceError(
                f"the sizes {', '.join(names)} make {count} buckets, and {MOST_BUCKETS} are kept",
                'name only the axes that change, as in dynamic={"x": 0}',
            )
        for bucket in itertools.product(*buckets):
            for ends in itertools.product(*((x.high, x.low) for x in bucket)):
                if trace.refuses(here := sizes | dict(zip(names, ends, strict=True))):
                    continue
                arguments = list(largest.arguments)
                for i, shape in trace.shapes_at(here).items():
                    arguments[i] = stand_in(arguments[i], shape)
                if self.ready(call := largest.with_arguments(arguments)) is None:
                    trace_anew(call)


def _as_reason(error: Exception) -> Reason:
    if isinstance(error, EdgewiseError):
        return Reason(error.message, error.location)
    return Reason(f"with names for its sizes it raises {error!r}")
