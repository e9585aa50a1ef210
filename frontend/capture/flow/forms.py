"""The one form of a variable whose value comes from several sides, or from several iterations."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.capture.facts import MISSING, same
from edgewise.frontend.core import sizes, trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.operands import (
    PYTHON_DTYPES,
    dtype_of,
    is_weak,
    kind_rank,
    operand,
    shape_of,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.mutation.foreign import ForeignTracer
from edgewise.frontend.mutation.memory import InMemory, Unsure
from edgewise.frontend.mutation.python_arithmetic import can_wrap
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.mutation.views import OnHost, owner_of, sharers_of
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import TraceError
from edgewise.ir.location import Location
from edgewise.ir.ops.control import PREDICATE
from edgewise.ir.types import SIZE, TensorType


def _is_data(x: Any) -> bool:
    if type(x) is np.ndarray or isinstance(x, np.generic):
        return x.dtype in dtypes.ALL
    is_array = issubclass(type(x), Array | Symbolic) and not isinstance(x, ForeignTracer)
    return is_array or type(x) in PYTHON_DTYPES


class Leaf:
    """What is no container, as it is now. A later write into it does not show here."""

    def __init__(self, x: Any, where: Location | None) -> None:
        self.item, self.where = x, where
        self.unsure: Unsure | None = (
            getattr(x, "_unsure", None) if isinstance(x, InMemory) else None
        )
        self.data: Any = None
        """A Python number, or a tracer."""
        if self.unsure:
            self.data = Tracer(x._view.read(x) if x._view else x._held, x._weak)
        elif _is_data(x):
            found = operand(x)
            self.data = Tracer(found._value, found._weak) if isinstance(found, Tracer) else found
        if isinstance(x, Tracer) and self.data is not None and (op := self.data._held.op):
            self.where = op.location or where
        self.is_array = type(x) is np.ndarray or (isinstance(x, InMemory) and not x._is_scalar)
        self.owners: list[InMemory] = []
        """The owner of its memory, and then those that may be the same array."""
        if self.is_array and isinstance(x, InMemory):
            self.owners = [owner_of(x), *sharers_of(owner_of(x))]
        source = self.owners[0]._view if self.owners else None
        self.host = (
            source.array if isinstance(source, OnHost) else x if type(x) is np.ndarray else None
        )
        """NumPy's own array, if the memory is that one's."""
        self.is_pythons: Value | None = x._is_pythons if isinstance(x, InMemory) else None
        self.is_integer: Value | None = x._is_integer if isinstance(x, InMemory) else None

    @property
    def is_absent(self) -> bool:
        return self.item is None or self.item is MISSING

    @property
    def type(self) -> TensorType:
        return TensorType(shape_of(self.data), dtype_of(self.data))

    @property
    def weak(self) -> bool:
        return is_weak(self.data)

    @property
    def is_whole(self) -> bool:
        """Whether it is a Python integer on every path."""
        return self.weak and self.type.dtype.kind == "i"

    def __str__(self) -> str:
        if self.data is None:
            return f"{reprlib.repr(self.item)} at {self.where}"
        python = type(np.zeros((), self.type.dtype).item()).__name__
        return f"{f'a Python {python}' if self.weak else self.type} at {self.where}"


class Outcome:
    """What one side, or one iteration, has left in a variable."""

    def __init__(self, tree: Any, where: Location | None) -> None:
        items, self.structure = trees.flatten(tree, is_static=lambda _: False)
        self.objects = list(trees.objects_in(self.structure, tree))
        self.tree, self.where = tree, where
        self.leaves = [Leaf(x, where) for x in items]


class Disagreement(TraceError):
    """A variable has no one form."""


def _disagreement(name: str, a: object, b: object) -> Disagreement:
    return Disagreement(
        f"{name} is {a}, but {b}, and a traced branch or a loop decides which",
        "give both one shape and type, with astype or np.full_like",
    )


class Slot(NamedTuple):
    """The type of a leaf that differs. An axis that is `varying` has its bound for its size."""

    name: str
    type: TensorType
    weak: bool
    is_array: bool
    is_contiguous: bool
    varying: tuple[int, ...]
    may_be_none: bool
    may_be_unbound: bool
    may_be_pythons: bool
    """Whether it is a Python integer on some path, and of a type that wraps around on another."""
    may_be_integer: bool
    """The same for a float, which is printed without its point on that path."""

    @staticmethod
    def of(name: str, leaves: Sequence[Leaf], may_shrink: bool = False) -> Slot:
        given = [x for x in leaves if not x.is_absent]
        if odd := [x for x in given if x.data is None] or (not given and leaves):
            raise _disagreement(
                name, odd[0], next(x for x in leaves if not same(x.item, odd[0].item))
            )
        dtype, weak = _common_type(name, given)
        shape, varying = _common_shape(name, given, may_shrink)
        states = {x.item is None for x in leaves if x.is_absent}
        states |= {x.unsure.is_none for x in leaves if x.unsure}
        is_array = all(x.is_array for x in given)
        in_order = all(getattr(x.item, "_contiguous", False) for x in given)
        type = TensorType(shape, dtype)
        is_mixed = not weak and can_wrap(dtype) and any(x.weak or x.is_pythons for x in given)
        is_integer = dtype in dtypes.FLOAT and any(x.is_whole or x.is_integer for x in given)
        absences = True in states, False in states
        return Slot(name, type, weak, is_array, in_order, varying, *absences, is_mixed, is_integer)

    @property
    def _is_unsure(self) -> bool:
        return self.may_be_none or self.may_be_unbound

    @property
    def types(self) -> list[TensorType]:
        flags = self._is_unsure + self.may_be_pythons + self.may_be_integer
        return [self.type, *[SIZE] * len(self.varying), *[PREDICATE] * flags]

    def packed(self, leaf: Leaf | None) -> list[Value]:
        if leaf is None or leaf.is_absent:
            return [ops.splat(0, type) for type in self.types]
        if leaf.type.dtype.kind in "iu" and self.weak and self.type.dtype.kind == "f":
            _require_exact(self.name, leaf.data)
        if type(leaf.item) is float and _overflows(leaf.item, self.type.dtype):
            raise _disagreement(self.name, leaf, f"{self.type} elsewhere")
        x = value(leaf.data, self.type.dtype)
        parts = [sizes.to_bounds(x, self.type.shape)] if self.varying else [x]
        parts += (ops.dim(size=x.shape[axis]) for axis in self.varying)
        if self._is_unsure:
            parts.append(leaf.unsure.is_set if leaf.unsure else ops.splat(True, PREDICATE))
        if self.may_be_pythons:
            parts.append(leaf.is_pythons or ops.splat(leaf.weak, PREDICATE))
        if self.may_be_integer:
            parts.append(leaf.is_integer or ops.splat(leaf.is_whole, PREDICATE))
        return parts

    def unpacked(self, values: Iterator[Value]) -> MutableTracer:
        x, shape = next(values), list(self.type.shape)
        for axis in self.varying:
            shape[axis] = sizes.new_size(next(values), shape[axis])
        found = MutableTracer(sizes.to_sizes(x, tuple(shape)) if self.varying else x, self.weak)
        found._is_scalar = not (self.is_array or x.rank)
        found._contiguous |= self.is_contiguous
        if self._is_unsure:
            found._unsure = Unsure(next(values), self.may_be_none, self.name)
        found._is_pythons = next(values) if self.may_be_pythons else None
        found._is_integer = next(values) if self.may_be_integer else None
        return found


def _common_type(name: str, leaves: Sequence[Leaf]) -> tuple[dtypes.DType, bool]:
    """A Python number takes its partner's type. Where that is of a lower kind, it stays one."""
    strong = [x for x in leaves if not x.weak]
    if odd := [x for x in strong if x.type.dtype != strong[0].type.dtype]:
        raise _disagreement(name, strong[0], odd[0])
    widest = max(leaves, key=lambda x: (kind_rank(x.type.dtype), not x.weak))
    return widest.type.dtype, widest.weak


def _common_shape(
    name: str, leaves: Sequence[Leaf], may_shrink: bool
) -> tuple[dims.Shape, tuple[int, ...]]:
    first, shape, varying = leaves[0], [], []
    if odd := [x for x in leaves if x.type.rank != first.type.rank]:
        raise _disagreement(name, first, odd[0])
    for axis, size in enumerate(first.type.shape):
        given = [x.type.shape[axis] for x in leaves]
        odd = [x for x in leaves if x.type.shape[axis] != size]
        # A size that only one leaf has may be one that its own region has found.
        is_inner = any(map(dims.depends_on_data, given)) and (odd or len(leaves) == 1)
        if is_inner or (odd and may_shrink and all(dims.at_least(size, x) for x in given)):
            varying.append(axis)
            for bound in map(dims.upper_bound, given):
                size = dims.maximum(dims.upper_bound(size), bound)
        elif odd:
            raise _disagreement(name, first, odd[0])
        shape.append(size)
    return tuple(shape), tuple(varying)


def _is_converted(leaf: Leaf, slot: Slot) -> bool:
    """Whether a value would act otherwise in the slot's type."""
    if leaf.data is None or any(isinstance(leaf.type.shape[axis], int) for axis in slot.varying):
        return True
    return (leaf.weak, leaf.type.dtype) != (slot.weak, slot.type.dtype)


def _overflows(number: float, dtype: dtypes.DType) -> bool:
    with np.errstate(over="ignore"):
        return math.isfinite(number) and not np.isfinite(np.array(number).astype(dtype))


def _require_exact(name: str, x: Any) -> None:
    if isinstance(x, Tracer) and x.dtype.itemsize == 8:
        ok = ops.abs_(value(x, dtypes.f64)) < 2.0**53
        message = f"{name} is a float on another path, and no float is equal to this integer"
        ops.check.many(ok, error="DTypeError", message=message, hint="use an integer on all paths")


class Form(NamedTuple):
    structure: Structure
    slots: dict[int, Slot]
    """By position. The other leaves are the same object in every outcome."""
    items: list[Any]
    whole: Any
    """The container itself, if that is the same too."""
    kept: dict[int, tuple[Any, range]]
    """The objects in it that are the same, by their numbers, with the positions of their leaves."""

    @staticmethod
    def of(name: str, outcomes: Sequence[Outcome], may_shrink: bool = False) -> Form:
        """One side's value serves the others too, if they have no use for the variable."""
        bound = [x for x in outcomes if x.tree is not MISSING] or outcomes
        first = bound[0]
        if odd := [x for x in bound if x.structure != first.structure]:
            a, b = (f"{_described(x)} at {x.where}" for x in (first, odd[0]))
            raise _disagreement(name, a, b)
        kept = {
            number: (x, inside)
            for number, (x, inside) in enumerate(first.objects)
            if len(bound) == len(outcomes)
            and all(other.objects[number][0] is x for other in outcomes)
            and (outcomes[1:] or not any(_may_be_inner(first.leaves[i].item) for i in inside))
        }
        slots, skipped = {}, _positions(kept)
        for i, label in enumerate(trees.leaf_names(first.structure, name)):
            if i in skipped:
                continue
            leaves = [_leaf_at(x, i) for x in outcomes]
            item = leaves[0].item
            is_inner = len(leaves) == 1 and leaves[0].data is not None and _may_be_inner(item)
            if is_inner or not all(same(x.item, item) for x in leaves):
                slots[i] = Slot.of(label, leaves, may_shrink)
        is_one = not slots and first.structure and all(x.tree is first.tree for x in outcomes)
        items = [x.item for x in first.leaves]
        return Form(first.structure, slots, items, first.tree if is_one else None, kept)

    @property
    def types(self) -> list[TensorType]:
        return [type for slot in self.slots.values() for type in slot.types]

    def is_like(self, other: Form) -> bool:
        return (
            self[:2] == other[:2]
            and self.whole is other.whole
            and self.kept.keys() == other.kept.keys()
        )

    def leaves_of(self, outcome: Outcome | None) -> dict[int, Leaf]:
        return {i: _leaf_at(outcome, i) for i in self.slots} if outcome else {}

    def is_exact(self, *outcomes: Outcome | None) -> bool:
        """Whether they all have this form's types already."""
        leaves = (pair for outcome in outcomes for pair in self.leaves_of(outcome).items())
        return not any(_is_converted(x, self.slots[i]) for i, x in leaves)

    def packed(self, outcome: Outcome | None) -> list[Value]:
        leaves = self.leaves_of(outcome)
        return [x for i, slot in self.slots.items() for x in slot.packed(leaves.get(i))]

    def unpacked(
        self, values: Iterator[Value], known: Mapping[int, Any] = {}
    ) -> tuple[Any, dict[int, MutableTracer]]:
        new = {i: slot.unpacked(values) for i, slot in self.slots.items()}
        if self.whole is not None:
            return self.whole, new
        skipped = _positions(self.kept)
        items = (known.get(i, new.get(i, x)) for i, x in enumerate(self.items) if i not in skipped)
        structure = trees.keeping(self.structure, {k: x for k, (x, _) in self.kept.items()})
        return trees.unflatten(structure, items), new


def _positions(objects: Mapping[int, tuple[Any, range]]) -> set[int]:
    return {i for _, inside in objects.values() for i in inside}


def _may_be_inner(x: Any) -> bool:
    """Whether it may have been made in a region that has ended."""
    if type(x) is Symbolic:
        return dims.depends_on_data(x)
    return isinstance(x, Tracer)


def _leaf_at(outcome: Outcome, position: int) -> Leaf:
    return outcome.leaves[0 if outcome.tree is MISSING else position]


def _described(outcome: Outcome) -> str:
    return "None" if outcome.tree is None else trees.describe(outcome.structure)
