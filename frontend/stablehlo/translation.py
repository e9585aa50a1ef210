"""Walks a module, and has the rule for each of its ops build IR."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from edgewise.frontend.stablehlo.syntax import Block, Node, refusal
from edgewise.ir import ops
from edgewise.ir.builder import Builder, current
from edgewise.ir.context import context
from edgewise.ir.core import Function, Value
from edgewise.ir.errors import ParseError
from edgewise.ir.location import located
from edgewise.ir.types import TensorType

Rule = Callable[..., Value | Sequence[Value]]
"""`rule(op, *operands)` builds an op's result, or all of them."""
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}
"""By the op's name. A custom call's is its target, after an @."""

_COLLECTIVES = ("all_", "collective_", "reduce_scatter", "replica_id", "partition_id", "cross-")


def imports(*names: str) -> Callable[[R], R]:
    """Enters a rule. A name without a dialect is StableHLO's."""

    def register(rule: R) -> R:
        for name in names:
            is_custom = name.startswith("@")
            RULES[name if is_custom or "." in name else f"stablehlo.{name}"] = (
                functools.partial(_unverified, rule) if is_custom else rule
            )
        return rule

    return register


def _unverified(rule: Rule, op: Foreign, *operands: Value) -> Value | Sequence[Value]:
    """MLIR checks nothing of a custom call, so a rule may find anything in it."""
    try:
        return rule(op, *operands)
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        why = "its operands, results or attributes are not those of that call"
        raise op.refusal(why, "mend the module") from error


class Foreign(NamedTuple):
    """An op, as its rule sees it."""

    name: str
    types: list[TensorType]
    attrs: Mapping[str, Any]
    regions: list[Region]

    @property
    def type(self) -> TensorType:
        return self.types[0]

    def refusal(self, why: str, hint: str = "write it with other ops") -> ParseError:
        return refusal(self.name, why, hint)


class Region:
    """Builds a block's ops, each time that it is called."""

    def __init__(
        self, block: Block, rules: Mapping[str, Rule], values: dict[int, Value], owner: str = ""
    ) -> None:
        """`values` is shared by all of a module's regions, which so see those around them."""
        self.block, self.types = block, list(block.params.values())
        self._rules, self._values, self._owner = rules, values, owner

    def __call__(self, *args: Value) -> list[Value]:
        if [x.type for x in args] != self.types:
            raise refusal(self._owner, "its operands do not fit what it calls", "mend the module")
        self._values.update(zip(self.block.params, args, strict=True))
        caller = context.location
        for node in self.block.nodes:
            with located(node.location or caller):
                self._values.update(zip(node.results, self._built(node), strict=True))
        return list(map(self._value, self.block.results))

    def _value(self, number: int) -> Value:
        """A region gets its own copy of a number, and so need not capture it."""
        x = self._values[number]
        if x.scope is not current().scope and (known := ops.splat_value(x)) is not None:
            return ops.splat(known, x.type)
        return x

    def _built(self, node: Node) -> Sequence[Value]:
        kind, _, place = node.name.partition(" ")
        if kind == "stablehlo.custom_call":
            kind = f"@{node.attrs['call_target_name']:.100}"
        name = f"{'the custom call ' * kind.startswith('@')}{kind} {place}".strip()
        if kind not in self._rules:
            raise refusal(name, *_why_not(kind))
        regions = [Region(block, self._rules, self._values, name) for block in node.regions]
        op = Foreign(name, list(node.results.values()), node.attrs, regions)
        built = self._rules[kind](op, *map(self._value, node.operands))
        results = [built] if isinstance(built, Value) else built
        if [x.type for x in results] != op.types:
            found = ", ".join(str(x.type) for x in results)
            raise op.refusal(f"it is declared with other types than ({found})", "mend the module")
        return results

    @functools.cached_property
    def on_scalars(self) -> Function:
        """A combiner or a comparator, which is applied to whole arrays, or stands in a `reduce`."""
        with Builder(current()) as builder:
            builder.order = None
            function = builder.finish(self(*map(builder.param, self.types)))
        if builder.captures:
            why = "its region uses an array from outside"
            raise refusal(self._owner, why, "pass that as one more operand")
        for op in function.walk():
            if op.kind is not ops.call and not (op.kind.elementwise or op.kind is ops.constant):
                why = f"its region needs {op.kind.name}, which is not elementwise"
                raise refusal(self._owner, why, "write it on whole arrays", op.location)
            if any(x.rank for x in op.results):
                why = "its region computes on arrays"
                raise refusal(self._owner, why, "write it on scalars", op.location)
        return function


def _why_not(kind: str) -> tuple[str, str]:
    if kind.startswith("@"):
        if "callback" in kind:
            return "it calls back into Python", "do that outside the function"
        return "its code is not in the module", "compute that outside, and pass the result in"
    if kind.partition(".")[2].startswith(_COLLECTIVES):
        return "it is a collective", "import the program for one device, and shard it with jit"
    if kind.startswith("stablehlo.rng"):
        return "its numbers depend on the backend", "draw with threefry, which is JAX's default"
    return "edgewise has no such op", "use StableHLO's ops on static shapes"
