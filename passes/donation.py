"""Gives donated arguments' memory to results, without losing them when a check fails."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from edgewise.ir import ops
from edgewise.ir.builder import Builder, inline
from edgewise.ir.core import Function, Value
from edgewise.passes.rewriter import remove_dead_code


def pair_donations(function: Function, donated: Collection[int]) -> dict[int, int]:
    """For each donated parameter that some result has the type of, the position of that result."""
    free = dict.fromkeys(sorted(donated))
    position = {param: i for i, param in enumerate(function.params)}
    pairs: dict[int, int] = {}
    for r, result in enumerate(function.results):
        if (source := position.get(_updated(result), -1)) in free:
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
    while op := value.made_by(ops.scatter, ops.adamax):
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
    with Builder() as builder:
        args = [builder.param(param.type, param.name) for param in function.params]
        results = inline(function, args)
        passed = ops.eq(ops.reshape(ops.slice_axis(results[-1], 0, 0, 1), shape=()), 0)
        for p, r in pairs.items():
            results[r] = _only_if(passed, results[r], args[p])
        return remove_dead_code(builder.finish(results, function.name))


def _only_if(passed: Value, new: Value, old: Value) -> Value:
    scatters, base = [], new
    while op := base.made_by(ops.scatter):
        scatters.append(op)
        base = op.operands[0]
    if base is not old:
        return ops.select(ops.spread(passed, new.shape), new, old)
    # Dropping the updates touches only their rows, where a select would copy the whole array.
    for op in reversed(scatters):
        _, updates, first, *more = op.operands
        first = ops.select(ops.spread(passed, first.shape), first, -1)
        base = ops.scatter(base, updates, first, *more, **op.attrs)
    return base
