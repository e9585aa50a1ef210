"""Rebuilds a function while rules replace its ops."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.builder import Builder, current, inline
from edgewise.ir.core import OPS, Function, Op, Value
from edgewise.ir.dtypes import DType
from edgewise.ir.location import Location
from edgewise.ir.record import OpDef

Replacement = Value | Sequence[Value] | None
Rule = Callable[[Op], Replacement]
"""Builds what replaces an op's results, or returns None to leave the op alone."""

_applied: ContextVar[list[tuple[str, Location | None]] | None] = ContextVar("applied", default=None)


@contextmanager
def recording() -> Iterator[list[tuple[str, Location | None]]]:
    """Collects the name and place of each rule that applies inside the block."""
    applied: list[tuple[str, Location | None]] = []
    token = _applied.set(applied)
    try:
        yield applied
    finally:
        _applied.reset(token)


def record(name: str, location: Location | None) -> None:
    if (applied := _applied.get()) is not None:
        applied.append((name, location))


class RuleSet:
    """Rules by the kind of op that they start from. Calling it applies them to a function.

    With `repeat`, the ops that a rule builds are offered to the rules in turn, so each rule must
    make progress.
    """

    def __init__(self, *, repeat: bool = True) -> None:
        self.repeat = repeat
        self.by_root: defaultdict[OpDef, list[Rule]] = defaultdict(list)
        self._types: defaultdict[OpDef, set[DType]] = defaultdict(set)

    def rule(self, *roots: OpDef, on: Set[DType] | None = None) -> Callable[[Rule], Rule]:
        """Registers a rule for these kinds of op, or for all kinds if none is named.

        With `on`, it sees only ops whose first operand has one of those types.
        """

        def register(rule: Rule) -> Rule:
            @functools.wraps(rule)
            def typed(op: Op) -> Replacement:
                return rule(op) if op.operands[0].dtype in (on or ()) else None

            for root in roots or OPS.values():
                self.by_root[root].append(typed if on else rule)
                self._types[root].update(on or dtypes.ALL)
            return rule

        return register

    def __or__(self, other: RuleSet) -> RuleSet:
        """The rules of both, for one sweep."""
        both = RuleSet(repeat=self.repeat and other.repeat)
        for part in (self, other):
            for root, rules in part.by_root.items():
                both.by_root[root] += rules
                both._types[root] |= part._types[root]
        return both

    def looks_at(self, op: Op) -> bool:
        types = self._types.get(op.kind)
        return types is not None and (not op.operands or op.operands[0].dtype in types)

    def __call__(self, function: Function) -> Function:
        """The rewritten function, without common or dead code, if any rule has an op to look at."""
        if not any(map(self.looks_at, function.walk())):
            return function
        return _rewrite(function, self, None)


_type_of = operator.attrgetter("type")


def _rewrite(function: Function, rules: RuleSet, parent: Builder | None) -> Function:
    with _Rewriter(rules, parent) as builder:
        args = builder.params_like(function)
        uses = Counter(x for op in function.ops for x in set(op.operands))
        uses.update(function.results)

        def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
            if op.kind.region_names or list(map(_type_of, operands)) != list(
                map(_type_of, op.operands)
            ):
                results = builder.emit(op.kind, operands, op.attrs)
            else:  # The type rule has seen these types before.
                types = map(_type_of, op.results)
                results = builder.insert(
                    Op(op.kind, operands, op.attrs, types, op.location, builder.scope)
                )
            for new, old in zip(results, op.results, strict=True):
                if uses[old] > 1:
                    builder.shared.add(new)
            return results

        return remove_dead_code(builder.finish(inline(function, args, build), function.name))


def has_one_use(x: Value) -> bool:
    """For rules: whether x would be dead if the op that reads it were replaced."""
    builder = current()
    while not isinstance(builder, _Rewriter):
        assert builder.parent is not None, "only a rule can ask"
        builder = builder.parent
    return x not in builder.shared


class _Rewriter(Builder):
    def __init__(self, rules: RuleSet, parent: Builder | None) -> None:
        super().__init__(parent)
        self._rules = rules
        self.shared: set[Value] = set()
        self._in_rule = False
        self._seen: dict[Hashable, tuple[Value, ...]] = {}
        self._kept_alive: list[Op] = []  # Keys hold the ids of large constants.

    def emit(
        self, kind: OpDef, operands: Sequence[Value], attrs: Mapping[str, Any]
    ) -> tuple[Value, ...]:
        if kind.has_open_regions and not self._in_rule:
            given = filter(attrs.get, kind.region_names)
            attrs = {**attrs, **{name: _rewrite(attrs[name], self._rules, self) for name in given}}
        return super().emit(kind, operands, attrs)

    def insert(self, op: Op) -> tuple[Value, ...]:
        key = op if op.has_effect else (op.kind, op.operands, _attributes_key(op))
        if (results := self._seen.get(key)) is None:
            self._kept_alive.append(op)
            replacement = self._replace(op)
            results = self._seen[key] = super().insert(op) if replacement is None else replacement
        return results

    def _replace(self, op: Op) -> tuple[Value, ...] | None:
        if self._in_rule:
            return None
        self._in_rule = not self._rules.repeat
        try:
            for rule in self._rules.by_root.get(op.kind, ()):
                if (new := rule(op)) is not None:
                    record(rule.__name__, op.location)
                    return (new,) if isinstance(new, Value) else tuple(new)
            return None
        finally:
            self._in_rule = False


def _attributes_key(op: Op) -> Hashable:
    if not op.attrs:
        return ()

    def key(value: Any) -> Hashable:
        if isinstance(value, np.ndarray):
            return value.tobytes() if value.nbytes <= 4096 else id(value)
        if isinstance(value, Function):
            return _region_key(value)
        return value

    return tuple([key(op.attrs[name]) for name in op.kind.attribute_names])


def _region_key(region: Function) -> Hashable:
    values = [*region.params, *(x for op in region.ops for x in op.results)]
    number = {x: position for position, x in enumerate(values)}.get
    body = tuple((op.kind, *map(number, op.operands), _attributes_key(op)) for op in region.ops)
    return body, tuple(map(number, region.results))


def remove_dead_code(function: Function) -> Function:
    """Drops the ops that neither a result nor a check depends on."""
    live, kept = set(function.results), []
    for op in reversed(function.ops):
        if op.has_effect or not live.isdisjoint(op.results):
            live.update(op.operands)
            kept.append(op)
    return dataclasses.replace(function, ops=tuple(reversed(kept)))


def remove_common_and_dead_code(function: Function) -> Function:
    """In its regions too. Unlike a rewrite, this keeps its derivatives."""
    return _rewrite(function, RuleSet(), None)


def rebuild(
    function: Function, build: Callable[[Op, Sequence[Value]], Sequence[Value]]
) -> Function:
    """The function with `build(op, new_operands)` in place of each of its top-level ops."""
    with Builder() as builder:
        args = builder.params_like(function)
        return builder.finish(inline(function, args, build), function.name)
