"""A trace with named sizes, and the calls that it stands for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from edgewise.driver.compile_log import Reason
from edgewise.driver.dynamic.axes import Axes
from edgewise.driver.live import LiveCall
from edgewise.driver.signature import Call
from edgewise.driver.spec import Spec, types_of
from edgewise.driver.traces import Trace
from edgewise.frontend.capture.watch import Memory
from edgewise.ir import dims
from edgewise.ir.dims import Dim
from edgewise.ir.errors import TraceError
from edgewise.ir.example import Condition, Example, following
from edgewise.ir.types import TensorType, substitute
from edgewise.passes.rewriter import remove_dead_code
from edgewise.passes.transforms.lift_constants import outline
from edgewise.passes.transforms.specialize import specialize


class NamedTrace:
    def __init__(self, call: Call, axes: Axes, exact: Trace, memory: Memory) -> None:
        """`exact` is this call's own trace. Raises whatever keeps names from standing for it."""
        types = _named_types(call, axes)
        self.axes = [(i, axis, types[i].shape[axis]) for i in types for axis in sorted(axes[i])]
        example = Example({str(n): call.arguments[i].shape[axis] for i, axis, n in self.axes})
        arguments = [types.get(i, x) for i, x in enumerate(call.arguments)]
        with following(example):
            live = LiveCall(call._replace(arguments=arguments), memory)
        if live.obstacle:
            live.undo()
            raise TraceError(f"it {live.obstacle.what}", location=live.obstacle.location)
        self.trace, function = live.trace, live.trace.function
        required = [Condition(x.left, x.relation, x.right) for x in function.constraints]
        for constraint in function.constraints:
            constraint.impose(example.sizes)
        if not self.trace.has_results_of(exact, example.sizes):
            raise TraceError("what it returns or prints is made from a size")

        same = _unified([*required, *example.assumed])
        self.function = remove_dead_code(specialize(function, same))
        self._required, self._assumed = _open(required, same), _open(example.assumed, same)
        self.axes = [(i, axis, dims.substitute(n, same)) for i, axis, n in self.axes]
        self.places = {str(n): (i, a) for i, a, n in self.axes if not isinstance(n, int)}
        """An argument and an axis that have each name."""
        fixed = example.fixed.items()
        self.fixed = [Reason(f"it needs the size {name} as a number", at) for name, at in fixed]
        self.guards = live.guards()
        self.guarded = self.trace.guard(self.guards)
        live.count_garbage(outline(function).constants)

    def sizes_in(self, arguments: Sequence[Any]) -> dict[str, int] | None:
        """The size of each name, if the trace stands for a call with these shapes."""
        sizes = {name: arguments[i].shape[axis] for name, (i, axis) in self.places.items()}
        fits = all(arguments[i].shape[a] == dims.evaluate(n, sizes) for i, a, n in self.axes)
        return (
            sizes if fits and all(x.holds(sizes) for x in self._assumed + self._required) else None
        )

    def refuses(self, sizes: Mapping[str, int]) -> bool:
        """Whether the function takes the same path at these sizes, and they do not fit it."""
        takes_path = all(x.holds(sizes) for x in self._assumed)
        return takes_path and not all(x.holds(sizes) for x in self._required)

    def shapes_at(self, sizes: Mapping[str, int]) -> dict[int, tuple[int, ...]]:
        """Those of the arguments that have dynamic axes."""
        return {i: substitute(self.function.params[i].shape, sizes) for i, _, _ in self.axes}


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
