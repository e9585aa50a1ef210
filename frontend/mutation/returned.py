"""Takes a function's result out of a region, with what Python and NumPy know of each part."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import is_weak, operand
from edgewise.frontend.core.sizes import leaving
from edgewise.frontend.core.user_code import flat_values
from edgewise.frontend.mutation.memory import InMemory
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.mutation.views import owner_of
from edgewise.ir import dims
from edgewise.ir.builder import current
from edgewise.ir.core import Value


def is_outer(x: Any) -> bool:
    """Whether it is an array of the code around the region that is being built."""
    return isinstance(x, InMemory) and x._home is not current().home


class Returned:
    """Made inside the region, whose results are its `values`."""

    def __init__(
        self, result: Any, name: str, stays: Callable[[Any], bool], given: Mapping[int, Any]
    ) -> None:
        """A leaf that `stays` is no result. `given` has the caller's array for a parameter's id."""
        self._leaves, self.structure = trees.flatten(result)
        self._positions = [
            i for i, x in enumerate(self._leaves) if not stays(x) or _is_data_size(x)
        ]
        parts = self.results_among(self._leaves)
        self.values = [leaving(x, f"a result of {name}") for x in flat_values(parts, name)[0]]
        self._weak = [is_weak(operand(x)) for x in parts]
        self._owners = [_owner(x, given) for x in parts]
        self._outer = {id(x) for x in self._owners if is_outer(x)}

    def results_among(self, leaves: Sequence[Any]) -> list[Any]:
        return [leaves[i] for i in self._positions]

    def outside(self, values: Sequence[Value]) -> Any:
        """Arrays that shared memory no longer do, so a write into one spoils the others."""
        tracers = list(map(MutableTracer, values, self._weak))
        groups: dict[int, list[InMemory]] = {}
        for x, owner in zip(tracers, self._owners, strict=True):
            if owner is None:
                continue
            x._is_scalar = False
            if not isinstance(owner, InMemory) or owner._view is not None:
                x._lent = "an array from outside, as this function returned it"
                continue
            is_callers = id(owner) in self._outer
            x._lent = owner._lent if is_callers else ""
            group = groups.setdefault(id(owner), [owner, *owner._sharers] if is_callers else [])
            for other in group:
                x._sharers, other._sharers = (*x._sharers, other), (*other._sharers, x)
            group.append(x)
        return self.holding(tracers, lambda x: x)

    def holding(self, results: Sequence[Any], other: Callable[[Any], Any]) -> Any:
        """The tree with these results, and `other(leaf)` for each leaf that stayed."""
        found = dict(zip(self._positions, results, strict=True))
        leaves = (found[i] if i in found else other(x) for i, x in enumerate(self._leaves))
        return trees.unflatten(self.structure, leaves)


def _is_data_size(x: Any) -> bool:
    return isinstance(x, dims.Symbolic) and dims.depends_on_data(x)


def _owner(x: Any, given: Mapping[int, Any]) -> Any:
    """What holds its memory, if it is an array."""
    if not isinstance(x, InMemory) or x._is_scalar:
        return None
    owner = given.get(id(owner_of(x)), x)
    return owner_of(owner) if isinstance(owner, InMemory) else owner
