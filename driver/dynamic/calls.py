"""The calls of one function with dynamic axes, and the named traces that serve them."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.driver.arguments import stand_in
from edgewise.driver.compile_log import Reason
from edgewise.driver.dynamic import axes as finding
from edgewise.driver.dynamic.axes import Axes, key_without, shape_of
from edgewise.driver.dynamic.buckets import buckets_up_to
from edgewise.driver.dynamic.executables import MOST_BUCKETS, Buckets, Owner
from edgewise.driver.dynamic.named import NamedTrace
from edgewise.driver.signature import Call
from edgewise.driver.traces import Guarded, Trace
from edgewise.frontend.capture.watch import Memory
from edgewise.ir.errors import EdgewiseError, TraceError
from edgewise.passes.transforms.padding.intervals import Interval
from edgewise.runtime.cache import bounded_cache

_MOST_TRACES = 128
_MOST_TRIED = 1024


class Ready(NamedTuple):
    buckets: Buckets
    guarded: Guarded
    found: list[Any]
    """What the guards found."""


class _Family:
    """The calls that have one structure, and arguments of the same ranks."""

    def __init__(self, axes: Axes, call: Call) -> None:
        self.axes, self.first_shapes = axes, list(map(shape_of, call.arguments))
        self._traces = bounded_cache(_MOST_TRACES)

    def traces(self, call: Call, axes: Axes) -> tuple[list[Buckets], Memory]:
        """Those that may stand for the call, and what they have shown."""
        key = list(call.keys)
        for i, dynamic in axes.items():
            key[i] = key_without(dynamic, call.arguments[i])
        found: tuple[list[Buckets], Memory] = self._traces(tuple(key), lambda: ([], Memory()))
        return found


class DynamicCalls:
    def __init__(self, asked: Mapping[str, Sequence[int]] | None, owner: Owner) -> None:
        """If no axes are `asked` for, an array's first is dynamic, and others once they change."""
        self._asked, self._owner = asked, owner
        self._families = bounded_cache(_MOST_TRACES)
        self._lock = threading.Lock()

    def _family(self, call: Call) -> _Family:
        def make() -> _Family:
            if self._asked is not None:
                return _Family(finding.named_axes(self._asked, call), call)
            return _Family(
                dict.fromkeys(finding.bare_arrays(call, self._owner.donated), frozenset([0])), call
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
        traces, _ = family.traces(call, family.axes)
        for buckets in tuple(traces):
            if (sizes := buckets.named.sizes_in(call.arguments)) is None:
                continue
            if (found := call.check(buckets.named.guards)) is not None:
                return Ready(buckets, buckets.guarded_for(sizes, call), found)
            with contextlib.suppress(ValueError):  # Another thread has seen it too.
                traces.remove(buckets)
        return None

    def traced(self, call: Call, exact: Trace, on_cpu: bool) -> Ready | None:
        """Traces again, with names. The `exact` trace must have shown that there is no effect."""
        family = self._family(call)
        shapes = enumerate(zip(family.first_shapes, map(shape_of, call.arguments), strict=True))
        self._widen(family, ((i, a) for i, (x, y) in shapes for a in range(len(x)) if x[a] != y[a]))
        if not (axes := family.axes):
            return None
        traces, memory = family.traces(call, axes)
        try:
            named = NamedTrace(call, axes, exact, memory)
        except Exception as error:
            self._owner.log.stays_exact(_as_reason(error))
            return None
        for reason in named.fixed[:1]:
            self._owner.log.stays_exact(reason)
        # One that another thread has just added is found first.
        traces.append(buckets := Buckets(named, self._owner, memory, on_cpu))
        del traces[:-_MOST_TRACES]
        if (ready := self.ready(call)) and ready.buckets is not buckets:
            with contextlib.suppress(ValueError):
                traces.remove(buckets)
        return ready

    def declare(self, call: Call, specs: Collection[int]) -> None:
        """Before any call has shown which axes change, all may: those of the Specs, if any."""
        leaves = specs or finding.bare_arrays(call, self._owner.donated)
        axes = ((i, axis) for i in leaves for axis in range(len(shape_of(call.arguments[i]))))
        self._widen(self._family(call), axes)

    def precompile(
        self, largest: Call, specs: Collection[int], buckets: Buckets, trace: Callable[[Call], Any]
    ) -> None:
        """With `True`, an array that is given beside Specs keeps its shape, as weights do."""
        named, is_guess = buckets.named, self._asked is None and bool(specs)
        kept = {str(size) for i, _, size in named.axes if is_guess and i not in specs}
        sizes = named.sizes_in(largest.arguments) or {}
        ranges = {x: buckets_up_to(sizes[x]) for x in buckets.padded_names() if x not in kept}
        if (count := math.prod(map(len, ranges.values()))) > MOST_BUCKETS:
            raise TraceError(
                f"the sizes {', '.join(ranges)} make {count} buckets, and {MOST_BUCKETS} are kept",
                'name only the axes that change, as in dynamic={"x": 0}',
            )
        for bucket in itertools.product(*ranges.values()):
            for here in _to_try(named, sizes, dict(zip(ranges, bucket, strict=True))):
                arguments = list(largest.arguments)
                for i, shape in named.shapes_at(here).items():
                    arguments[i] = stand_in(arguments[i], shape)
                if self.ready(call := largest.with_arguments(arguments)) is None:
                    trace(call)


def _to_try(
    named: NamedTrace, sizes: Mapping[str, int], bucket: Mapping[str, Interval]
) -> Iterable[dict[str, int]]:
    """A bucket's ends, at which the function may take different paths, or else a size that fits."""
    corners = itertools.product(*((x.high, x.low) for x in bucket.values()))
    ends = [{**sizes, **dict(zip(bucket, corner, strict=True))} for corner in corners]

    def between() -> Iterator[dict[str, int]]:
        for name, x in bucket.items():
            yield from (ends[0] | {name: n} for n in range(x.high, x.low, -1)[:_MOST_TRIED])

    fitting = list(itertools.filterfalse(named.refuses, ends))
    return fitting or itertools.islice(itertools.filterfalse(named.refuses, between()), 1)


def _as_reason(error: Exception) -> Reason:
    if isinstance(error, EdgewiseError):
        return Reason(error.message, error.location)
    return Reason(f"with names for its sizes it raises {error!r}")
