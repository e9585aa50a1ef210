"""What may enter a kernel's region, and how the region is built."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, inline, region
from edgewise.ir.context import context
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.location import located
from edgewise.ir.strides import Strided, Strides, is_view
from edgewise.passes.flow import CONTROL
from edgewise.passes.rewriter import RuleSet, record, remove_dead_code

_EXACT = {
    *(ops.neg, ops.abs_, ops.sign, ops.add, ops.sub, ops.mul, ops.div, ops.sqrt),
    *(ops.floor, ops.ceil, ops.round_, ops.maximum, ops.minimum, ops.clip, ops.relu, ops.relu6),
    *(ops.eq, ops.ne, ops.lt, ops.le, ops.gt, ops.ge, ops.select, ops.convert, ops.bitcast),
    *(ops.not_, ops.and_, ops.or_, ops.xor, ops.shift_left, ops.shift_right),
}


def is_exact(op: Op) -> bool:
    """Whether its result is defined to the bit, so that a kernel may take it over."""
    if op.kind not in _EXACT or not op.result.type.is_static:
        return False
    source, dtype = op.operands[0].dtype, op.result.dtype
    if source in dtypes.COMPLEX or dtype in dtypes.COMPLEX:
        return False
    if op.kind is ops.convert and dtype in dtypes.HALF:  # By way of float32, some round twice.
        return source == dtypes.f32 or source.itemsize <= 2
    return op.kind is not ops.div or dtype in dtypes.FLOAT


def _may_be_repeated(op: Op) -> bool:
    """Whether a kernel may compute a value that XLA computes too.

    They must agree, so it cannot be one that XLA may flush. And it must read only one array.
    """
    arrays = {x for x in op.operands if not x.made_by(ops.constant, ops.broadcast)}
    only_moves_bits = is_view(op) or op.kind in (ops.neg, ops.abs_, ops.bitcast)
    tests_for_nan = op.kind in (ops.eq, ops.ne) and op.operands[0] is op.operands[1]
    has_no_floats = all(x.dtype not in dtypes.FLOAT for x in op.operands)
    return len(arrays) <= 1 and (only_moves_bits or tests_for_nan or has_no_floats)


def passed_on(op: Op) -> dict[int, Value]:
    """The operands that an op's regions get unchanged throughout, by their position there."""
    if op.kind is ops.scan:
        changing = op.attrs["carried"] + op.attrs["scanned"]
    else:
        changing = len(op.results) if op.kind is ops.while_ else 0
    return dict(list(enumerate(op.operands[op.kind is ops.cond :]))[changing:])


class Graph:
    """Who reads each value of a function. None stands for its caller."""

    def __init__(self, function: Function) -> None:
        self.users: dict[Value, set[Op | None]] = defaultdict(set)
        self._position = {op: position for position, op in enumerate(function.ops)}
        for op in function.ops:
            for x in op.operands:
                self.users[x].add(op)
        for x in function.results:
            self.users[x].add(None)

    def last(self, among: Iterable[Op]) -> Op:
        return max(among, key=self._position.__getitem__)

    def producers(self, consumers: Iterable[Op], values: Iterable[Value], most: int) -> set[Op]:
        """The nearest elementwise ops and views that a kernel for these consumers can take in."""
        owners: set[Op | None] = set(consumers)
        taken: set[Op] = set()
        waiting = {x.op for x in values if x.op}
        while waiting and len(taken) < most:
            waiting.remove(op := self.last(waiting))
            if not is_exact(op) and not (is_view(op) and op.operands[0].type.is_static):
                continue
            if self.users[op.result] <= owners:
                owners.add(op)
            elif not _may_be_repeated(op):
                continue
            taken.add(op)
            if op.kind not in (ops.broadcast, ops.windows):  # What it repeats is computed once.
                waiting.update(x.op for x in op.operands if x.op)
        return taken


Lent = Mapping[Value, Strides]
"""The arguments that are NumPy's arrays, with their strides."""


class Read(NamedTuple):
    """A value in memory, and the views through which a kernel reads it."""

    source: Value
    views: tuple[Op, ...] = ()

    @staticmethod
    def of(x: Value, views: tuple[Op, ...] = ()) -> Read:
        """From as far back as needs no copy."""
        while (op := x.op) and is_view(op) and op.operands[0].type.is_static:
            if not Strided.of(op.operands[0]).through((op, *views)):
                break
            x, views = op.operands[0], (op, *views)
        return Read(x, views)

    def layouts(self, lent: Lent) -> Iterator[Strided]:
        """Where it lies if it is lent and can be; and if it is not."""
        for strides in (lent.get(self.source), None):
            if layout := Strided.of(self.source, strides).through(self.views):
                yield layout

    def build(self, new: Mapping[Value, Value]) -> Value:
        x = new[self.source]
        for view in self.views:
            (x,) = copy_op(view, [x])
        return x


def kernel(
    body: Callable[[], Sequence[Value]], overwritten: Sequence[Value | None] = (), **attrs: Any
) -> tuple[Value, ...]:
    """Builds a kernel, whose operands are the values that `body` uses."""
    record(f"{attrs['family']}_kernel", context.location)
    function, operands = region(body, [])
    place = {x: position for position, x in enumerate(operands)}
    in_place = tuple(place[x] if x else -1 for x in overwritten) if any(overwritten) else ()
    return ops.kernel.many(*operands, **attrs, in_place=in_place, body=function)


Build = Callable[[dict[Value, Value]], Iterable[tuple[Value, Value]]]
"""From the new value of each old one so far, builds more such pairs."""


def reformed(
    function: Function,
    in_region: Callable[[Op, str], Function],
    builds: Sequence[tuple[Op, Build]],
    dropped: Container[Op] = (),
    at_end: bool = False,
) -> Function:
    """Each build takes its op's place, or comes `at_end`. Without a change, the same function."""
    regions = {
        op: formed
        for op in function.ops
        if op.kind in CONTROL
        and (formed := {name: in_region(op, name) for name in op.regions}) != op.regions
    }
    if not builds and not regions:
        return function
    instead = {} if at_end else dict(builds)
    with Builder() as builder:
        builder.constraints.update(dict.fromkeys(function.constraints))
        new = dict(zip(function.params, builder.params_like(function), strict=True))
        for op in function.ops:
            with located(op.location):
                if op in instead:
                    new.update(instead[op](new))
                elif op not in dropped:
                    operands = [new[x] for x in op.operands]
                    results = builder.emit(op.kind, operands, {**op.attrs, **regions.get(op, {})})
                    new.update(zip(op.results, results, strict=True))
        for op, build in builds if at_end else ():
            with located(op.location):
                new.update(build(new))
        return remove_dead_code(
            builder.finish(map(new.__getitem__, function.results), function.name)
        )


open_kernels = RuleSet()


@open_kernels.rule(ops.kernel)
def open_kernel(op: Op) -> Sequence[Value]:
    """One that was read from text is never compiled as it stands: nothing has checked its form."""
    return inline(op.attrs["body"], op.operands)
