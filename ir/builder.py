"""Builds functions op by op, applying each op's type rule on the way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from edgewise.ir.calls import Call, close_calls, is_call
from edgewise.ir.constraints import Constraint
from edgewise.ir.context import context
from edgewise.ir.core import OPS, Function, Op, Value
from edgewise.ir.dims import Dim, Symbolic, depends_on_data
from edgewise.ir.errors import EdgewiseError, TraceError, fill
from edgewise.ir.location import located
from edgewise.ir.types import TensorType

if TYPE_CHECKING:
    from edgewise.ir.record import OpDef


class _Scope:
    """What a function's values have in common. It does not keep the builder alive."""

    is_open = True


class Binding(NamedTuple):
    """A size that depends on the data. It can be used wherever its number can."""

    size: Symbolic
    number: Value
    key: Any
    """What it was made from."""


class Builder:
    """Collects the ops that this thread builds inside a `with` block.

    A builder with a parent makes a region. Values of the parent that it uses are *captured*: each
    becomes one more parameter, and the op that holds the region takes it as an operand.
    """

    def __init__(self, parent: Builder | None = None) -> None:
        self.parent = parent
        self.scope = _Scope()
        self.home = self.scope
        """Shared by the regions in which code may write into the same arrays."""
        self.depth: int = parent.depth + 1 if parent else 0
        self.order: int | None = parent.order if parent else None
        """How many times what is built here may be differentiated. None if it surely is not."""
        self.params: list[Value] = []
        self.ops: list[Op] = []
        self.captures: dict[Value, Value] = {}
        self.constraints: dict[Constraint, None] = parent.constraints if parent else {}
        self.ranges: dict[Value, tuple[Dim, Dim]] = parent.ranges if parent else {}
        """The least and the greatest value of each loop's counter."""
        self.bindings: list[Binding] = parent.bindings if parent else []
        self._checked: dict[tuple[Dim, str, Dim], Value] = parent._checked if parent else {}
        self._call: Call | None = None
        self._tags: dict[Op, Call] = {}
        self._in_call: bool = parent is not None and parent._in_call

    def __enter__(self) -> Self:
        self._outer, context.builder = context.builder, self
        return self

    def __exit__(self, *_: object) -> None:
        context.builder, self.scope.is_open = self._outer, False

    def param(self, type: TensorType, name: str = "") -> Value:
        self.params.append(Value(type, self.scope, name=name))
        return self.params[-1]

    def params_like(self, function: Function) -> list[Value]:
        return [self.param(x.type, x.name) for x in function.params]

    def emit(
        self, kind: OpDef, operands: Sequence[Value], attrs: Mapping[str, Any]
    ) -> tuple[Value, ...]:
        operands = [self.local(operand) for operand in operands]
        types = kind.infer([operand.type for operand in operands], attrs)
        return self.insert(Op(kind, operands, attrs, types, context.location, self.scope))

    def insert(self, op: Op) -> tuple[Value, ...]:
        self.ops.append(op)
        if self._call is not None:
            self._tags[op] = self._call
        return op.results

    def discard(self, start: int, is_kept: Callable[[Value], bool]) -> None:
        """Takes back the ops from this position on. Their results are then out of sight."""
        built, self.ops = self.ops[start:], self.ops[:start]
        for op in built:
            if op.results and is_kept(op.results[0]):
                self.ops.append(op)
            else:
                for x in op.results:
                    x.scope = None

    @contextmanager
    def calling(self, call: Call | None) -> Iterator[None]:
        """Makes the ops of a block one `call`. Within another call, they are just part of that."""
        if call is None or self._in_call:
            yield
            return
        self._call, self._in_call = call, True
        try:
            yield
        finally:
            self._call, self._in_call = None, False

    def size_as_number(self, size: Symbolic) -> Any:
        """What stands for a size in arithmetic that does not give a size. A trace has one."""
        assert self.parent is not None, "passes compute with `ops.dim`"
        return self.parent.size_as_number(size)

    def check_sizes(
        self, left: Dim, relation: str, right: Dim, error: EdgewiseError, sizes: Sequence[Dim]
    ) -> None:
        """A constraint that only the data can meet. The `sizes` fill the error's fields."""
        if (key := (left, relation, right)) in self._checked and self.sees(self._checked[key]):
            return
        shown = sorted(dict.fromkeys(sizes), key=lambda size: not depends_on_data(size))[:2]
        fields = [f"{{{shown.index(size)}}}" if size in shown else repr(size) for size in sizes]
        a, b, *details = (OPS["dim"](size=size) for size in (left, right, *shown))
        ok = self._checked[key] = OPS["eq" if relation == "==" else "ge"](a, b)
        message, hint = fill(error.message, fields), fill(error.hint, fields)
        OPS["check"].many(ok, *details, error=type(error).__name__, message=message, hint=hint)

    def local(self, value: Value) -> Value:
        """The value as this function sees it, captured if it comes from an enclosing one."""
        if value.scope is self.scope:
            return value
        if value not in self.captures:
            if not (self.parent and self.parent.sees(value)):
                raise escaped(value)
            self.captures[value] = Value(value.type, self.scope, name=value.name)
        return self.captures[value]

    def sees(self, value: Value) -> bool:
        return value.scope is self.scope or (self.parent is not None and self.parent.sees(value))

    def finish(self, results: Iterable[Value], name: str = "") -> Function:
        returned = tuple(map(self.local, results))
        params = (*self.params, *self.captures.values())
        constraints = () if self.parent else tuple(self.constraints)
        ops = close_calls(self.ops, self._tags, returned) if self._tags else tuple(self.ops)
        return Function(name, params, ops, returned, constraints)


def escaped(value: Value) -> TraceError:
    made = f" made at {value.op.location}" if value.op and value.op.location else ""
    what = f"the traced value {value.name or value.type}{made}"
    if getattr(value.scope, "is_open", False):
        return TraceError(
            f"{what} is used where its trace does not reach",
            "another thread, or a call that needs data, cannot take it: return it first",
        )
    return TraceError(
        f"{what} is used after its trace ended",
        "return it from the function instead of keeping it in a list, an object or a global",
    )


def current() -> Builder:
    assert context.builder is not None, "ops are built inside `with Builder()`"
    return context.builder


def may_be_differentiated() -> bool:
    return context.builder is not None and context.builder.order is not None


def region(
    body: Callable[..., Iterable[Value]], types: Iterable[TensorType]
) -> tuple[Function, list[Value]]:
    """Builds `body` over parameters of these types. Also returns what it captured."""
    with Builder(current()) as builder:
        function = builder.finish(body(*map(builder.param, types)))
    return function, list(builder.captures)


def copy_op(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    if not is_call(op):
        return current().emit(op.kind, operands, op.attrs)
    with current().calling(Call.of(op)):
        return inline(op.attrs["body"], operands)


def inline(
    function: Function,
    args: Sequence[Value],
    build: Callable[[Op, Sequence[Value]], Sequence[Value]] = copy_op,
) -> list[Value]:
    """Builds a function's ops here, on these arguments. `build` may put other ops in for each."""
    current().constraints.update(dict.fromkeys(function.constraints))
    values = dict(zip(function.params, args, strict=True))
    with located(context.location):
        caller = context.location
        for op in function.ops:
            context.location = op.location or caller
            results = build(op, [values[operand] for operand in op.operands])
            values.update(zip(op.results, results, strict=True))
    return [values[result] for result in function.results]
