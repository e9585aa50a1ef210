"""Gives donated arguments' memory to results, without losing them when a check fails."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from edgewise.ir import ops
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.rewriter import remove_dead_code


def pair_donations(function: Function, donated: Collection[int]) -> dict[int, int]:
    """For each donated parameter that some result has the type of, the position of that result."""
    free = dict.fromkeys(sorted(donated))
    position = {param: i for i, param in enumerate(function.params)}
    pairs: dict[int, int] = {}
    for r, result in enumerate(function.results):
        source = position.get(_updated(result), -1)
        if source in free and function.params[source].type == result.type:
            pairs[source] = r
            del free[source]
    taken = set(pairs.values())
    waiting: dict[object, list[int]] = {}
    for p in reversed(free):
        waiting.setdefault(function.params[p].type, []).append(p)
    for r, result in enumerate(function.results):
        if r not in taken and waiting.get(result.type):
            pairs[waiting[result.type].pop()] = r
    return pairs


def _updated(value: Value) -> Value:
    """The value that this one is a new version of."""
    while op := value.made_by(ops.scatter, ops.reshape, ops.adamax):
        value = op.operands[op.results.index(value)]
    return value


def add_spare_buffers(
    function: Function, results: Sequence[int]
) -> tuple[Function, dict[int, int]]:
    """Appends an unread parameter for each of these results to be written into, and pairs them."""
    spares = tuple(Value(function.results[r].type, None, name="spare") for r in results)
    pairs = dict(enumerate(results, len(function.params)))
    return dataclasses.replace(function, params=function.params + spares), pairs


def keep_on_failure(function: Function, pairs: Mapping[int, int]) -> Function:
    """Makes each paired result equal its donated parameter when the status is not 0."""
    # What the status needs comes first. A later scatter can then drop its updates for all of its
    # readers, whose results are of no use after a failure. A second version would cost a copy.
    early = remove_dead_code(dataclasses.replace(function, results=function.results[-1:])).ops
    late = dict.fromkeys(function.ops)
    for op in early:
        del late[op]
    chains = {
        r: [op for op in _writes(function.results[r], function.params[p]) if op.kind is ops.scatter]
        for p, r in pairs.items()
    }
    in_place = {r for r, chain in chains.items() if chain and all(op in late for op in chain)}
    guarded = {op for r in in_place for op in chains[r]}
    # A select, too, serves all readers. Otherwise they would need the old array after its update.
    uses = Counter(function.results)
    selected = {
        x: function.params[p]
        for p, r in pairs.items()
        if (x := function.results[r]).op in late and uses[x] == 1 and not chains[r]
    }
    with Builder() as builder:
        args = builder.params_like(function)
        values = dict(zip(function.params, args, strict=True))

        @functools.cache
        def passed() -> Value:
            status = values[function.results[-1]]
            return ops.eq(ops.reshape(ops.slice_axis(status, 0, 0, 1), shape=()), 0)

        def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
            built = [_dropping(passed(), op, operands)] if op in guarded else copy_op(op, operands)
            built = [
                _only_if(passed(), new, values[selected[x]]) if x in selected else new
                for x, new in zip(op.results, built, strict=True)
            ]
            values.update(zip(op.results, built, strict=True))
            return built

        results = inline(dataclasses.replace(function, ops=(*early, *late)), args, build)
        for p, r in pairs.items():
            if r not in in_place and function.results[r] not in selected:
                results[r] = _only_if(passed(), results[r], args[p])
        return remove_dead_code(builder.finish(results, function.name))


def _writes(new: Value, old: Value) -> list[Op]:
    """The ops that turn `old` into `new`, in order, if all are scatters and reshapes."""
    writes: list[Op] = []
    while op := new.made_by(ops.scatter, ops.reshape):
        writes.insert(0, op)
        new = op.operands[0]
    return writes if new is old else []


def _dropping(passed: Value, scatter: Op, operands: Sequence[Value]) -> Value:
    """Dropping the updates touches only their rows, where a select would copy the whole array."""
    x, updates, first, *more = operands
    first = ops.select(ops.spread(passed, first.shape), first, -1)
    return ops.scatter(x, updates, first, *more, **scatter.attrs)


def _only_if(passed: Value, new: Value, old: Value) -> Value:
    if new is not old and not _writes(new, old):
        return ops.select(ops.spread(passed, new.shape), new, old)
    for op in _writes(new, old):
        if op.kind is ops.reshape:
            old = ops.reshape(old, **op.attrs)
        else:
            old = _dropping(passed, op, [old, *op.operands[1:]])
    return old
