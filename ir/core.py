"""Values, ops and functions: typed SSA that nothing changes once it is built."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from edgewise.ir.constraints import Constraint
from edgewise.ir.dims import Shape
from edgewise.ir.dtypes import DType
from edgewise.ir.location import Location
from edgewise.ir.types import TensorType, bind_sizes

if TYPE_CHECKING:
    from edgewise.ir.record import OpDef

OPS: dict[str, OpDef] = {}
"""Every op's record, by its name in IR text."""


class Trait(enum.Flag):
    """What a record declares of its op. Passes ask for a trait, and keep no list of ops."""

    NONE = 0
    ELEMENTWISE = enum.auto()
    EFFECT = enum.auto()  # No pass removes or reorders it.
    OPAQUE = enum.auto()  # It is never folded into a constant, and no rewrite enters its region.
    MOVES = enum.auto()  # It only rearranges, repeats or drops its operand's elements.
    CONVERTS = enum.auto()  # It only changes the element type.
    ALONG_AXES = enum.auto()  # It treats alike all axes but its `axes` or `axis`.
    SELECTS = enum.auto()  # It finds the best elements along those axes.
    LINEAR = enum.auto()  # It is linear in its float operands together, as all that MOVES is.
    PRODUCT = enum.auto()  # It is linear in each operand by itself.
    BINDS = enum.auto()  # It gives its result the name in its attribute `size`.
    INTERNAL = enum.auto()  # It is gone when a trace ends, so IR text does not have it.


def _operator(name: str, reflected: bool = False) -> Any:
    if reflected:
        return lambda self, other: OPS[name](other, self)
    return lambda *operands: OPS[name](*operands)


class Value:
    """A parameter or the result of an op.

    Its operators build ops. They are strict: the other side is a value of the same type, or a
    Python number. `==` stays identity, so that values can be keys; use `ops.eq` to compare.
    """

    __slots__ = ("name", "op", "scope", "type")
    __array_ufunc__ = None

    def __init__(
        self, type: TensorType, scope: object, op: Op | None = None, name: str = ""
    ) -> None:
        self.type = type
        self.scope = scope
        self.op = op
        self.name = name

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    def made_by(self, *kinds: OpDef) -> Op | None:
        """The op that gives this value, if it is of one of these kinds."""
        return self.op if self.op is not None and self.op.kind in kinds else None

    def __repr__(self) -> str:
        return f"<{self.op.kind.name if self.op else '%' + self.name}: {self.type}>"

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __neg__, __invert__ = _operator("neg"), _operator("not")


class Op:
    """One use of an op. Its regions are the attributes that are functions."""

    __slots__ = ("attrs", "kind", "location", "operands", "results")

    def __init__(
        self,
        kind: OpDef,
        operands: Sequence[Value],
        attrs: Mapping[str, Any],
        result_types: Iterable[TensorType],
        location: Location | None,
        scope: object,
    ) -> None:
        self.kind = kind
        self.operands = tuple(operands)
        self.attrs = attrs
        self.location = location
        self.results = tuple([Value(type, scope, self) for type in result_types])

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def regions(self) -> dict[str, Function]:
        return {name: x for name in self.kind.region_names if (x := self.attrs[name])}

    @property
    def axes(self) -> tuple[int, ...]:
        """Those that it works along, for an op with the trait ALONG_AXES."""
        return self.attrs["axes"] if "axes" in self.attrs else (self.attrs["axis"],)

    @property
    def has_effect(self) -> bool:
        if not self.kind.region_names:
            return self.kind.effect
        return any(region.has_effect for region in self.regions.values())


@dataclass(frozen=True, eq=False)
class Function:
    """A program, or a region of an op. It is closed: it uses no value from outside."""

    name: str
    params: tuple[Value, ...]
    ops: tuple[Op, ...]
    results: tuple[Value, ...]
    constraints: tuple[Constraint, ...] = ()
    """What the sizes must satisfy. A program holds those of its regions too."""

    @property
    def param_types(self) -> list[TensorType]:
        return [param.type for param in self.params]

    @property
    def result_types(self) -> list[TensorType]:
        return [result.type for result in self.results]

    def sizes_in(self, arrays: Iterable[Any]) -> dict[str, int]:
        """The named sizes of arguments that have these shapes and types. Checks no constraint."""
        names = [param.name or str(position) for position, param in enumerate(self.params)]
        return bind_sizes(names, self.param_types, [TensorType(x.shape, x.dtype) for x in arrays])

    @cached_property
    def has_effect(self) -> bool:
        return any(op.has_effect for op in self.ops)

    def prefix(self, count: int) -> Function:
        """The first ops, returning what the rest would need."""
        needed = {*self.results, *(x for op in self.ops[count:] for x in op.operands)}
        live = tuple(x for op in self.ops[:count] for x in op.results if x in needed)
        return dataclasses.replace(self, ops=self.ops[:count], results=live)

    def walk(self) -> Iterator[Op]:
        """Every op, those in regions too."""
        for op in self.ops:
            yield op
            if op.kind.region_names:
                for region in op.regions.values():
                    yield from region.walk()
