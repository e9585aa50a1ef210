"""Finds the values that depend on constants alone, in regions too, and computes them on demand."""

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from edgewise.ir import ops
from edgewise.ir.calls import is_call
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import EdgewiseError
from edgewise.ir.interpreter import evaluate
from edgewise.ir.location import located
from edgewise.passes.flow import CONTROL, carried_count, is_control
from edgewise.passes.transforms.masks import masks
from edgewise.passes.transforms.precompute.pruning import captured_by

_CACHED_BYTES = 2**28
_MOST_CHEAP_ELEMENTS = 4096


class Known(NamedTuple):
    """Of an op whose operands are known. A *table* is a constant of more than one number."""

    position: int
    operands: list[Value]
    table_bytes: int
    """Of the largest table that it is computed from."""
    is_cheap: bool
    masked: list[bool]

    @property
    def is_worth_computing(self) -> bool:
        """Without a table, there is nothing to leave out that would justify a long computation."""
        return self.is_cheap or self.table_bytes > 0


class Constants:
    """Needs a function in which no two ops share a region."""

    def __init__(self, function: Function) -> None:
        self.ops: dict[Op, Known] = {}
        """Those on known operands, in order, and only the first of several that are alike."""
        self.known: dict[Value, Value] = {}
        """For each value that depends on constants alone, the result of `ops` that it equals."""
        self.read: set[Value] = set()
        """The results of `ops` that meet the program's arguments, or are returned."""
        self.choices: dict[Op, bool] = {}
        """Each `cond` and `select` that always takes one side."""
        self.outcomes: dict[Op, EdgewiseError | None] = {}
        """Each op with checks that always pass, or of which one always fails."""
        self._first: dict[Hashable, Op] = {}
        self._cache: LRUCache[Value, np.ndarray] = LRUCache(_CACHED_BYTES, lambda x: x.nbytes)
        self._visit(function)
        self._read(function.results)

    def about(self, x: Value) -> Known:
        return self.ops[maker(self.known[x])]

    def is_masked(self, x: Value) -> bool:
        x = self.known[x]
        return self.about(x).masked[maker(x).results.index(x)]

    def compute(self, wanted: Iterable[Value]) -> list[np.ndarray]:
        """Each array on the way is dropped after its last use, unless the cache has room."""
        results = [self.known[x] for x in wanted]
        arrays, needed, pending = {}, set[Op](), list(results)
        while pending:
            if (x := pending.pop()) in self._cache:
                arrays[x] = self._cache[x]
            elif maker(x) not in needed:
                needed.add(maker(x))
                pending += self.about(x).operands
        order = sorted(needed, key=lambda op: self.ops[op].position)
        last_use: dict[Value, Op | None] = {x: op for op in order for x in self.ops[op].operands}
        last_use |= dict.fromkeys(results)
        for op in order:
            operands = self.ops[op].operands
            found = self._evaluate(op, [arrays[x] for x in operands])
            arrays.update(zip(op.results, found, strict=True))
            for x in set(operands):
                if last_use[x] is op:
                    del arrays[x]
        return [arrays[x] for x in results]

    def _evaluate(self, op: Op, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
        with located(op.location):
            arrays = evaluate(op, operands, {})
        with suppress(ValueError):  # It is larger than the cache.
            self._cache.update(zip(op.results, arrays, strict=True))
        return arrays

    def _read(self, values: Iterable[Value]) -> None:
        self.read.update(self.known[x] for x in values if x in self.known)

    def _equate(self, values: Sequence[Value], sources: Sequence[Value]) -> None:
        pairs = zip(values, sources, strict=True)
        self.known.update({x: self.known[source] for x, source in pairs if source in self.known})

    def _visit(self, function: Function) -> None:
        for op in function.ops:
            if is_call(op):
                self._visit_in_place(op, op.attrs["body"], op.operands)
            elif op.kind is ops.cond and self._is_decided(op):
                taken = op.attrs["if_true" if self.choices[op] else "if_false"]
                self._visit_in_place(op, taken, op.operands[1:])
            elif all(x in self.known for x in op.operands) and _is_static(op) and self._add(op):
                pass
            elif op.kind is ops.select and self._is_decided(op):
                self._equate(op.results, [op.operands[1 if self.choices[op] else 2]])
            elif op.kind is ops.cond:
                self._read(op.operands[:1])
                for branch in op.regions.values():
                    self._equate(branch.params, op.operands[1:])
                    self._visit(branch)
                    self._read(branch.results)
            elif op.kind is ops.call:
                self._read(op.operands[: op.attrs["arguments"]])
                for region in op.regions.values():
                    self._equate(*captured_by(op, region))
                    self._visit(region)
                    self._read(region.results)
            elif op.kind in CONTROL:
                self._visit_loop(op)
            else:
                self._read(op.operands)

    def _visit_in_place(self, op: Op, body: Function, args: Sequence[Value]) -> None:
        self._equate(body.params, args)
        self._visit(body)
        self._equate(op.results, body.results)

    def _visit_loop(self, op: Op) -> None:
        body, carried = op.attrs["body"], carried_count(op)
        unchanged = {i for i in range(carried) if body.results[i] is body.params[i]}
        fixed = unchanged.union(range(carried + op.attrs.get("scanned", 0), len(op.operands)))
        self._read(x for i, x in enumerate(op.operands) if i not in fixed)
        self._equate([op.results[i] for i in unchanged], [op.operands[i] for i in unchanged])
        for region in op.regions.values():
            self._equate([region.params[i] for i in fixed], [op.operands[i] for i in fixed])
            self._visit(region)
            skipped = unchanged if region is body else ()
            self._read(x for i, x in enumerate(region.results) if i not in skipped)

    def _is_decided(self, op: Op) -> bool:
        pred = op.operands[0]
        while spread := pred.made_by(ops.broadcast):  # Its shape may hold names.
            pred = spread.operands[0]
        flags = ops.splat_value(pred)
        if pred in self.known and self.about(pred).is_worth_computing:
            (flags,) = self.compute([pred])
        if flags is None or flags.any() != flags.all():
            return False
        if op.kind is ops.select and any(x.type != op.result.type for x in op.operands[1:]):
            return False
        self.choices[op] = bool(flags.all())
        return True

    def _add(self, op: Op) -> bool:
        """False for checks that are left to run time."""
        operands = [self.known[x] for x in op.operands]
        key = op if op.has_effect else (op.kind, *operands, *map(_hashable, op.attrs.items()))
        if (first := self._first.setdefault(key, op)) is not op:
            self._equate(op.results, first.results)
            return True
        before = list(map(self.about, operands))
        known = Known(
            len(self.ops),
            operands,
            max([0, *(x.table_bytes for x in before), *map(_table_bytes, _with_inner(op))]),
            not is_control(op)
            and all(map(_is_small, op.results))
            and all(x.is_cheap for x in before),
            masks.through(op, list(map(self.is_masked, operands))),
        )
        if op.has_effect:
            if not known.is_worth_computing:
                return False
            try:
                self._evaluate(op, self.compute(operands))
            except EdgewiseError as error:
                self.outcomes[op] = error
                return True
            self.outcomes[op] = None
        self.ops[op] = known
        self.known.update({x: x for x in op.results})
        return True


def maker(x: Value) -> Op:
    assert x.op is not None, "a parameter is known only as the value that it is given"
    return x.op


def _with_inner(op: Op) -> list[Op]:
    return [op, *(inner for region in op.regions.values() for inner in region.walk())]


def _table_bytes(op: Op) -> int:
    is_table = op.kind is ops.constant and op.attrs["value"].size > 1
    return op.attrs["value"].nbytes if is_table else 0


def _is_small(x: Value) -> bool:
    return math.prod(max(size, 1) for size in x.type.static_shape) <= _MOST_CHEAP_ELEMENTS


def _is_static(op: Op) -> bool:
    def has_names(x: Any) -> bool:
        return any(map(has_names, x)) if isinstance(x, tuple) else isinstance(x, Symbolic)

    return not any(has_names(tuple(inner.attrs.values())) for inner in _with_inner(op))


def _hashable(attribute: tuple[str, Any]) -> Hashable:
    name, x = attribute
    return name, x.tobytes() if isinstance(x, np.ndarray) else x
