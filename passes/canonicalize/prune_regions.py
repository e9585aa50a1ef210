"""Removes from loops and branches what nothing needs, and what they only pass through."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edgewise.ir.builder import Builder, copy_op
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.location import located
from edgewise.ir.ops import cond, scan
from edgewise.passes.flow import CONTROL, carried_count

Places = tuple[int, ...]


class _Kept(NamedTuple):
    """Positions among a region's parameters, in their new order, and among its results."""

    params: Places
    results: Places


def prune_regions(function: Function) -> Function:
    """Needs a function without dead code. Without a change, the same function."""
    if not any(op.kind in CONTROL for op in function.ops):
        return function
    everything = _Kept(*(tuple(range(len(xs))) for xs in (function.params, function.results)))
    return _Pruner(function).pruned(function, everything)


def _carried(op: Op) -> int:
    return 0 if op.kind is cond else carried_count(op)


def _arguments(op: Op) -> Sequence[Value]:
    return op.operands[op.kind is cond :]


class _Pruner:
    def __init__(self, function: Function) -> None:
        self._origins: dict[Value, Value] = {}
        self._live = functools.cache(self._find_live)
        self._find_origins(function)

    def _origin(self, x: Value) -> Value:
        """The value that x is, through the loops and branches that leave it as it is."""
        return self._origins.get(x, x)

    def _find_origins(self, function: Function) -> None:
        for op in (op for op in function.ops if op.kind in CONTROL):
            for region in op.regions.values():
                self._find_origins(region)
            args = list(map(self._origin, _arguments(op)))
            sides = list(op.regions.values()) if op.kind is cond else [op.attrs["body"]]
            given = [dict(zip(side.params, args, strict=True)) for side in sides]
            for i, x in enumerate(op.results if op.kind is cond else op.results[: _carried(op)]):
                ends = [self._origin(side.results[i]) for side in sides]
                first, *others = map(dict.get, given, ends)
                is_same = others == [first] if others else ends[0] is sides[0].params[i]
                if first is not None and is_same:
                    self._origins[x] = first

    def _find_live(self, function: Function, results: Places) -> tuple[set[Value], dict[Op, _Kept]]:
        """The values that these results and the checks need, and what stays of each region."""
        live, kept = {self._origin(function.results[i]) for i in results}, {}
        for op in reversed(function.ops):
            if op.has_effect or not live.isdisjoint(op.results):
                operands = op.operands
                if op.kind in CONTROL:
                    kept[op] = self._kept(op, {i for i, x in enumerate(op.results) if x in live})
                    operands = self._operands(op, kept[op])
                live.update(map(self._origin, operands))
        return live, kept

    def _kept(self, op: Op, wanted: set[int]) -> _Kept:
        changing = {i for i in range(_carried(op)) if op.results[i] not in self._origins}
        while True:
            results, read = tuple(sorted(wanted)), wanted & changing
            for name, region in op.regions.items():
                live, _ = self._live(region, (0,) if name == "test" else results)
                read |= {i for i, x in enumerate(region.params) if x in live}
            if read & changing <= wanted:
                unchanged = set(range(_carried(op))) - changing  # These become fixed operands.
                return _Kept(tuple(sorted(read, key=lambda i: (i in unchanged, i))), results)
            wanted = wanted | (read & changing)

    def _operands(self, op: Op, kept: _Kept) -> tuple[Value, ...]:
        return (*op.operands[: op.kind is cond], *(_arguments(op)[i] for i in kept.params))

    def pruned(self, function: Function, kept: _Kept) -> Function:
        live, inner = self._live(function, kept.results)
        steps = [op for op in function.ops if op.has_effect or not live.isdisjoint(op.results)]
        regions = {op: self._regions(op, found) for op, found in inner.items()}
        params = tuple(function.params[i] for i in kept.params)
        results = tuple(function.results[i] for i in kept.results)
        if all(regions[op] == op.regions for op in inner) and len(steps) == len(function.ops):
            is_whole = (params, results) == (function.params, function.results)
            return (
                function
                if is_whole
                else dataclasses.replace(function, params=params, results=results)
            )
        with Builder() as builder:
            builder.constraints.update(dict.fromkeys(function.constraints))
            new = {x: builder.param(x.type, x.name) for x in params}

            def renewed(values: Iterable[Value]) -> list[Value]:
                return [new[self._origin(x)] for x in values]

            for op in steps:
                with located(op.location):
                    if op not in inner:
                        new.update(zip(op.results, copy_op(op, renewed(op.operands)), strict=True))
                        continue
                    attrs = {**op.attrs, **regions[op], **_counts(op, inner[op])}
                    found = op.kind.many(*renewed(self._operands(op, inner[op])), **attrs)
                    new.update(zip((op.results[i] for i in inner[op].results), found, strict=True))
            return builder.finish(renewed(results), function.name)

    def _regions(self, op: Op, kept: _Kept) -> dict[str, Function]:
        return {
            name: self.pruned(region, kept._replace(results=(0,)) if name == "test" else kept)
            for name, region in op.regions.items()
        }


def _counts(op: Op, kept: _Kept) -> dict[str, int]:
    if op.kind is not scan:
        return {}
    carried, rows = op.attrs["carried"], op.attrs["scanned"]
    return {
        "carried": sum(i < carried for i in kept.results),
        "scanned": sum(carried <= i < carried + rows for i in kept.params),
    }
