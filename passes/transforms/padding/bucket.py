"""What the rules share: the padded size of each axis, its true size, and the mask between them."""

from __future__ import annotations

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import current, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import Dim, Shape, Symbolic
from edgewise.ir.errors import TraceError
from edgewise.ir.ops.rules import normalized, replaced
from edgewise.ir.record import OpDef, registrar
from edgewise.ir.types import SIZE, TensorType
from edgewise.passes.flow import with_captures

Values = Sequence[Value]
Rule = Callable[..., Value | Values]
"""`rule(bucket, op, *padded_operands)`. Its results may have more or less padding than is due."""

RULES: dict[OpDef, Rule] = {}
rule = registrar(RULES)


class Unmasked(TraceError):
    """An op would see the padding, unless the `names` have exact sizes."""

    def __init__(self, op: Op, sizes: Iterable[Dim]) -> None:
        self.op = op
        self.names = set[str]().union(*map(dims.names_in, sizes))
        message = f"this {op.kind.name} cannot ignore padding"
        super().__init__(message, f"specialize {', '.join(sorted(self.names))} first")


class Bucket(ABC):
    """How the sizes that are `varying` are padded. Any others stay as they are."""

    keeps_gradients = False
    """Whether the padded function may still be differentiated."""

    def __init__(self) -> None:
        self._masks: dict[Hashable, Value] = {}
        self._sorts: dict[Op | None, tuple[object, int, Dim]] = {}
        self._replaced: dict[tuple[object, Value, Value], Value] = {}

    @abstractmethod
    def varies(self, size: Dim) -> bool: ...

    @abstractmethod
    def bound(self, size: Dim) -> Dim:
        """The length of a padded axis of this size."""

    @abstractmethod
    def number(self, name: str) -> Value: ...

    def simplified(self, size: Dim) -> Dim:
        return size

    def at_least(self, a: Dim, b: Dim) -> bool:
        return dims.at_least(a, b)

    def offset(self, size: Dim) -> Dim:
        """Where the elements that count start, on an axis of this size."""
        return 0

    def counting(self, size: Dim, length: Dim) -> Value:
        """The positions that count, on an axis of this size that is padded to `length`."""
        at = positions(length)
        return at < self.size(size, at.type)

    def run(self, function: Function, args: Values, like: Values = ()) -> list[Value]:
        """Builds the function on padded arguments. Its results are padded `like` those values."""
        results = inline(function, self.fitted(args, function.params), self.build)
        return self.fitted(results, like or function.results)

    def build(self, op: Op, operands: Values) -> Values:
        pairs, scope = zip(op.operands, operands, strict=True), current().scope
        operands = [self._replaced.get((scope, old, x), x) for old, x in pairs]
        if not op.kind.region_names and not self.varying(sizes_in(op)):
            return op.kind.many(*operands, **self.attributes(op))
        if op.kind not in RULES:
            raise Unmasked(op, self.varying(sizes_in(op)))
        built = RULES[op.kind](self, op, *operands)
        return self.fitted([built] if isinstance(built, Value) else built, op.results)

    def rebuilt(self, op: Op, operands: Values) -> Values:
        """A branch, or a loop whose number of steps stays as it is."""

        def run(name: str, args: Values) -> list[Value]:
            region = op.attrs[name]
            count = op.attrs.get("carried", 0 if name == "test" else len(op.results))
            return self.run(region, args, [*op.results[:count], *region.results[count:]])

        return with_captures(op, operands, run)

    def varying(self, sizes: Iterable[Dim]) -> list[Dim]:
        return [self.simplified(size) for size in sizes if self.varies(size)]

    def shape(self, shape: Iterable[Dim]) -> Shape:
        return tuple(map(self.bound, shape))

    def attributes(self, op: Op) -> dict[str, Any]:
        """With bounds for sizes."""
        return {
            name: self.shape(x) if type(x) is tuple else self.bound(x) if type(x) is Symbolic else x
            for name, x in op.attrs.items()
        }

    def fitted(self, values: Values, likes: Values) -> list[Value]:
        return [fit(x, self.shape(like.shape)) for x, like in zip(values, likes, strict=True)]

    def size(self, size: Dim, type: TensorType = SIZE) -> Value:
        """A true size, at every position of `type`."""

        def leaf(x: int | str) -> Value:
            return self.number(x) if isinstance(x, str) else ops.splat(x, SIZE)

        size = self.simplified(size)
        if isinstance(size, int):
            return ops.splat(size, type)
        number = dims.fold(size, leaf, _floor_divide, ops.minimum)
        return ops.spread(ops.cast(number, type.dtype), type.shape)

    def inside(self, x: Value, true: Shape, axes: Iterable[int] | None = None) -> Value | None:
        """Where x is no padding along these axes, or along any. None stands for everywhere."""
        every = range(x.rank) if axes is None else normalized(axes, x.rank)
        sizes = {a: size for a in every if (size := self.simplified(true[a])) != x.shape[a]}
        if sizes and (key := (current().scope, x.shape, *sizes.items())) not in self._masks:
            masks = [
                ops.spread(self.counting(size, x.shape[axis]), x.shape, [axis])
                for axis, size in sizes.items()
            ]
            self._masks[key] = functools.reduce(operator.and_, masks)
        return self._masks[key] if sizes else None

    def filled(self, x: Value, true: Shape, axes: Iterable[int] | None, filler: Any) -> Value:
        """x with `filler`, a number or a scalar, as its padding along these axes."""
        if (mask := self.inside(x, true, axes)) is None:
            return x
        is_value = isinstance(filler, Value)
        return ops.select(mask, x, ops.spread(filler, x.shape) if is_value else filler)

    def replace(self, old: Value, x: Value, masked: Value) -> None:
        """Later ops read the masked copy of a computed value, so that only one is stored.

        x is the padded form of `old`. It may be that of a longer array too.
        """
        if old.op is not None and old.op.kind.elementwise:
            self._replaced[current().scope, old, x] = masked

    def sort(self, operands: Values, axis: int, size: Dim, descending: bool) -> Values:
        """Sorts the first `size` elements along an axis."""
        keys, *others = operands
        last = ranks_last(keys.dtype, descending)
        keys = self.filled(keys, replaced(keys.shape, axis, size), [axis], last)
        results = ops.sort.many(keys, *others, axis=axis, descending=descending)
        self._sorts[results[0].op] = current().scope, axis, self.simplified(size)
        return results

    def sort_of(self, x: Value, axis: int, size: Dim) -> Op | None:
        """The sort of just these elements that gives x, if it is in the region being built."""
        is_sorted = self._sorts.get(x.op) == (current().scope, axis, self.simplified(size))
        return x.op if is_sorted else None

    def zero_if_empty(self, x: Value, sizes: Iterable[Dim]) -> Value:
        for size in sizes:
            if not self.at_least(size, 1):
                x = ops.select(ops.spread(self.size(size) > 0, x.shape), x, 0)
        return x


def sizes_in(op: Op) -> Iterator[Dim]:
    for x in (*op.operands, *op.results):
        yield from x.shape
    yield from sizes_in_attributes(op)


def sizes_in_attributes(op: Op) -> Iterator[Dim]:
    """But for `shape`, which is a result's."""
    for name, x in op.attrs.items():
        if name != "shape" and isinstance(x, tuple | Symbolic):
            yield from x if isinstance(x, tuple) else [x]


def _floor_divide(a: Value, b: Value) -> Value:
    rest = ops.rem(a, b)
    return a / b - ops.cast(ops.ne(rest, 0) & ((rest ^ b) < 0), a.dtype)


def ranks_last(dtype: dtypes.DType, descending: bool) -> Any:
    """What no element comes after in a sort."""
    is_nan = dtype in dtypes.FLOAT and not descending
    return math.nan if is_nan else dtypes.limits(dtype)[not descending]


def positions(count: Dim) -> Value:
    return ops.iota(axis=0, shape=(count,), dtype=dtypes.i64)


def fit(x: Value, shape: Iterable[Dim]) -> Value:
    """x with padding dropped or added. Sizes that are equal at the call may differ in bound."""
    shape, origin = tuple(shape), (0,) * x.rank
    if x.shape != (kept := tuple(map(dims.minimum, x.shape, shape))):
        x = ops.slice_(x, start=origin, shape=kept)
    if kept != shape:
        x = ops.pad(x, ops.splat(0, x.type.with_shape(())), start=origin, shape=shape)
    return x


def fit_axes(x: Value, sizes: Mapping[int, Dim]) -> Value:
    return fit(x, (sizes.get(axis, size) for axis, size in enumerate(x.shape)))


def alike(values: Values, but: int | None = None) -> list[Value]:
    """Values of one true shape, but for one axis, with the least padding that any of them has."""
    axes = enumerate(zip(*(x.shape for x in values), strict=True))
    least = {axis: functools.reduce(dims.minimum, sizes) for axis, sizes in axes if axis != but}
    return [fit_axes(x, least) for x in values]
