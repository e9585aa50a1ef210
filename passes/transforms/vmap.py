"""Builds a function for many inputs at once, each in a *lane* of a new first axis.

A value that is the same in all lanes stays as it is, so rank tells the two kinds apart. Where
lanes part ways, in a branch or a loop, all of them run and a mask says which ones count.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, current, inline
from edgewise.ir.calls import Call, is_call, is_remat
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.dims import Dim
from edgewise.ir.ops.rules import Axes
from edgewise.ir.record import OpDef, registrar
from edgewise.passes.flow import CONTROL, Flow, is_control
from edgewise.passes.search import by_halving
from edgewise.passes.transforms.autodiff.steps import expansion_of
from edgewise.passes.transforms.prints import has_prints, only_effects
from edgewise.passes.transforms.replay import without

Values = Sequence[Value]


@dataclasses.dataclass(frozen=True)
class Batch:
    size: Dim
    live: Value | None = None
    """The lanes that count, if not all. The others may not fail, spin or add to a gradient."""

    def run(self, function: Function, args: Values) -> list[Value]:
        """Builds the function. Arguments and results with one more axis differ by lane."""
        if has_prints(function):
            self._print(only_effects(function), args)
            function = without(function, [ops.print_])
        return inline(function, args, self._build)

    def _print(self, effects: Function, args: Values) -> None:
        """One lane after another, so that lines come and checks fail as in a loop of Python's."""
        differs = _differing(effects.params, args)
        arrays = [x for x, is_mapped in zip(args, differs, strict=True) if is_mapped]

        def lane(*rows: Value) -> Values:
            row = iter(rows)
            own = [next(row) if d else x for x, d in zip(args, differs, strict=True)]
            if self.live is None:
                return inline(effects, own)
            return ops.build_cond(next(row), lambda: inline(effects, own), list)

        ops.build_scan(lane, [], arrays if self.live is None else [*arrays, self.live], self.size)

    def _build(self, op: Op, operands: Values) -> Values:
        """What one op or one call becomes stays one call."""
        with current().calling(None if is_control(op) else Call.of(op)):
            return self.run(op.attrs["body"], operands) if is_call(op) else self._op(op, operands)

    def _op(self, op: Op, operands: Values) -> Values:
        if any(_differing(op.operands, operands)):
            built = rule_for(op.kind)(self, op, *operands)
            return [built] if isinstance(built, Value) else built
        if self.live is None or not (op.has_effect or is_control(op)):
            return copy_op(op, operands)
        skipped = [ops.zeros_like(x) for x in op.results]
        return ops.build_cond(_any(self.live), lambda: copy_op(op, operands), lambda: skipped)

    def each(self, x: Value, like: Value) -> Value:
        """x, which stands for `like`, with a copy in each lane if it was shared."""
        if x.rank > like.rank:
            return x
        return self.gated(ops.spread(x, (self.size, *x.shape), range(1, x.rank + 1)))

    def all_of(self, values: Values, likes: Values) -> list[Value]:
        return list(map(self.each, values, likes))

    def where(self, differs: Sequence[bool], values: Values, likes: Values) -> list[Value]:
        parts = zip(differs, values, likes, strict=False)
        return [self.each(x, like) if wanted else x for wanted, x, like in parts]

    def gated(self, x: Value, *, shared: bool = False) -> Value:
        """x, closed to the cotangents of lanes that do not count: zero times NaN is NaN."""
        if self.live is None or x.dtype not in dtypes.INEXACT or x.made_by(ops.constant):
            return x
        return _choose(_any(self.live) if shared else self.live, x, ops.stop_gradient(x))

    def only(self, chosen: Value) -> Batch:
        return Batch(self.size, chosen if self.live is None else chosen & self.live)

    def enter(self, function: Function, args: Values) -> list[Value]:
        """`run`, for a region that the lanes which do not count would have skipped."""
        differs = _differing(function.params, args)
        gated = [self.gated(x, shared=not d) for x, d in zip(args, differs, strict=True)]
        return self.all_of(self.run(function, gated), function.results)


def _differing(old: Values, new: Values) -> list[bool]:
    return [b.rank > a.rank for a, b in zip(old, new, strict=True)]


def _any(mask: Value) -> Value:
    return ~ops.all_(~mask)


def _choose(mask: Value, yes: Value, no: Value) -> Value:
    return ops.select(ops.spread(mask, yes.shape, range(mask.rank)), yes, no)


def _shifted(axes: Iterable[int]) -> Axes:
    return tuple(axis + (axis >= 0) for axis in axes)


# Rules. Each is called as `rule(batch, op, *operands)`, if some operand differs by lane.

Rule = Callable[..., Any]
RULES: dict[OpDef, Rule] = {}
rule = registrar(RULES)


def rule_for(kind: OpDef) -> Rule:
    by_trait = kind.traits & (Trait.ELEMENTWISE | Trait.ALONG_AXES)
    return RULES.get(kind, _along_axes) if by_trait else RULES[kind]


@rule(ops.barrier)
def _barrier(batch: Batch, op: Op, *operands: Value) -> Values:
    return copy_op(op, operands)


@rule(ops.windows)
def _along_axes(batch: Batch, op: Op, *operands: Value) -> Values:
    """For ops that treat alike all the axes that they are not told about."""
    return op.kind.many(*batch.all_of(operands, op.operands), **_with_shifted_axes(op))


def _with_shifted_axes(op: Op) -> dict[str, Any]:
    attrs = dict(op.attrs)
    if "axes" in attrs:
        attrs["axes"] = _shifted(attrs["axes"])
    if "axis" in attrs:
        (attrs["axis"],) = _shifted([attrs["axis"]])
    return attrs


@rule(ops.broadcast, ops.transpose, ops.reshape, ops.slice_)
def _layout(batch: Batch, op: Op, *operands: Value) -> Value:
    """Each attribute has an entry for each axis, and gets one that leaves the lanes alone."""
    attrs = _with_shifted_axes(op)
    for name, first in {"axes": 0, "shape": batch.size, "start": 0, "step": 1}.items():
        if name in attrs and (name != "step" or attrs[name]):
            attrs[name] = (first, *attrs[name])
    return op.kind(*operands, **attrs)


@rule(ops.compress, ops.expand)
def _under_shared_mask(batch: Batch, op: Op, x: Value, mask: Value) -> Value:
    """A mask that differs by lane has been padded away."""
    return op.kind(x, mask, **_with_shifted_axes(op))


@rule(ops.pad)
def _pad(batch: Batch, op: Op, x: Value, filler: Value) -> Value:
    x = batch.each(x, op.operands[0])
    if filler.rank == 0 and batch.live is None:
        return _layout(batch, op, x, filler)
    padded = _layout(batch, op, x, ops.zeros_like(op.operands[1]))
    mask = x.type.with_dtype(dtypes.bool_)
    inside = _layout(batch, op, ops.splat(True, mask), ops.splat(False, mask.with_shape(())))
    return ops.select(
        inside, padded, ops.spread(batch.each(filler, op.operands[1]), padded.shape, [0])
    )


@rule(ops.dot)
def _dot(batch: Batch, op: Op, a: Value, b: Value) -> Value:
    attrs, differs = dict(op.attrs), _differing(op.operands, [a, b])
    for side, shift in zip(["left", "right"], differs, strict=True):
        if shift:
            attrs[side] = _shifted(attrs[side])
            attrs[f"{side}_batch"] = (0,) * all(differs) + _shifted(attrs[f"{side}_batch"])
    if all(differs):
        return ops.dot(a, b, **attrs)
    if batch.live is not None and a.dtype in dtypes.INEXACT:
        # The shared operand's gradient sums products with the other one over all lanes.
        a, b = (
            _choose(batch.live, x, ops.zeros_like(x)) if d else x
            for x, d in zip([a, b], differs, strict=True)
        )
    position = len(attrs["left_batch"]) if differs[0] else a.rank - len(attrs["left"])
    return batch.gated(ops.moved(ops.dot(a, b, **attrs), position, 0))


def _by_lane(indices: Values) -> list[Value]:
    return [ops.iota(axis=0, shape=indices[0].shape, dtype=indices[0].dtype), *indices]


@rule(ops.gather)
def _gather(batch: Batch, op: Op, x: Value, *indices: Value) -> Value:
    axes = op.attrs["axes"]
    x_differs, *index_differs = _differing(op.operands, [x, *indices])
    if not any(index_differs):
        return ops.moved(ops.gather(x, *indices, axes=_shifted(axes)), indices[0].rank, 0)
    each = batch.all_of(indices, op.operands[1:])
    if x_differs:
        return ops.gather(x, *_by_lane(each), axes=(0, *_shifted(axes)))
    return batch.gated(ops.gather(x, *each, axes=axes))


@rule(ops.scatter)
def _scatter(batch: Batch, op: Op, *operands: Value) -> Value:
    (x, updates), indices = batch.all_of(operands[:2], op.operands), operands[2:]
    attrs = _with_shifted_axes(op)
    if not any(_differing(op.operands[2:], indices)):
        return ops.scatter(x, ops.moved(updates, 0, indices[0].rank), *indices, **attrs)
    attrs["axes"] = (0, *attrs["axes"])
    return ops.scatter(x, updates, *_by_lane(batch.all_of(indices, op.operands[2:])), **attrs)


@rule(ops.search)
def _search(batch: Batch, op: Op, table: Value, keys: Value) -> Value:
    if table.rank == 1:
        return ops.search(table, keys, **op.attrs)
    return by_halving(table, batch.each(keys, op.operands[1]), **op.attrs)


@rule(ops.reduce)
def _reduce(batch: Batch, op: Op, *operands: Value) -> Values:
    count = len(op.results)
    arrays, initial = ops.split(operands, count)
    if any(x.rank for x in initial):
        return _one_by_one(batch, op, *operands)
    return ops.reduce.many(*batch.all_of(arrays, op.operands), *initial, **_with_shifted_axes(op))


@rule(ops.per_shard)
def _one_by_one(batch: Batch, op: Op, *operands: Value) -> Values:
    """One lane after another, where the op has no way to take an operand for each."""
    each = batch.all_of(operands, op.operands)
    return ops.build_scan(lambda *rows: copy_op(op, rows), [], each, batch.size)


@rule(ops.conv)
def _conv(batch: Batch, op: Op, x: Value, kernel: Value) -> Any:
    if kernel.rank > op.operands[1].rank or batch.live is not None:
        return _one_by_one(batch, op, x, kernel)
    count, *rest = op.result.shape
    x = ops.reshape(x, shape=(batch.size * count, *x.shape[2:]))
    y = ops.conv(x, kernel, **{**op.attrs, "shape": (batch.size * count, *rest)})
    return ops.reshape(y, shape=(batch.size, count, *rest))


@rule(ops.adamax, ops.kernel)
def _expanded(batch: Batch, op: Op, *operands: Value) -> Values:
    return batch.all_of(batch.run(expansion_of(op), operands), op.results)


@rule(ops.check)
def _check(batch: Batch, op: Op, *operands: Value) -> Values:
    ok, *details = batch.all_of(operands, op.operands)
    if batch.live is not None:
        ok = ok | ops.spread(~batch.live, ok.shape, [0])
    return ops.check.many(ok, *details, **op.attrs)


# Control flow. A region's types are fixed before it is built, so first see what will differ.


def _through(op: Op, operands: list[bool]) -> list[bool]:
    """Which of an op's results differ by lane, if these operands do."""
    if op.kind is ops.barrier:
        return operands
    if not any(operands) or not (op.kind in CONTROL or is_remat(op)) or _diverges(op, operands):
        return [any(operands)] * len(op.results)
    return _flow.out_of_regions(op, operands)


def _diverges(op: Op, operands: list[bool]) -> bool:
    """Whether lanes may take different branches, or different numbers of iterations."""
    if op.kind is ops.while_:
        return _flow.out_of(op.attrs["test"], _flow.into_regions(op, operands))[0]
    return op.kind is ops.cond and operands[0]


_flow: Flow = Flow(_through)


@rule(ops.cond)
def _cond(batch: Batch, op: Op, pred: Value, *args: Value) -> Values:
    if_true, if_false = op.attrs["if_true"], op.attrs["if_false"]
    if pred.rank:
        yes, no = batch.only(pred).enter(if_true, args), batch.only(~pred).enter(if_false, args)
        return [_choose(pred, a, b) for a, b in zip(yes, no, strict=True)]
    differs = _through(op, _differing(op.operands, [pred, *args]))
    return ops.build_cond(
        pred,
        lambda: batch.where(differs, batch.run(if_true, args), op.results),
        lambda: batch.where(differs, batch.run(if_false, args), op.results),
    )


@rule(ops.call)
def _call(batch: Batch, op: Op, *operands: Value) -> Values:
    """A rule holds for each lane, so the cotangent of a shared argument is the sum of theirs."""
    given, fixed = ops.split(operands, op.attrs["arguments"])
    differs = _through(op, _differing(op.operands, operands))

    def summed(g: Value) -> Value:
        g = g if batch.live is None else _choose(batch.live, g, ops.zeros_like(g))
        return ops.sum_(g, axes=(0,))

    def cotangent(g: Value, x: Value, like: Value) -> Value:
        if x.dtype not in dtypes.INEXACT:
            return ops.zeros_like(x)
        return batch.each(g, like) if x.rank > like.rank else summed(batch.each(g, like))

    def run(name: str, *xs: Value) -> Values:
        region = op.attrs[name]
        found = batch.run(region, [*xs, *fixed])
        if name == "backward":
            return list(map(cotangent, found, given, op.operands))
        wanted = differs * 2 if name == "jvp" else differs
        return [*batch.where(wanted, found, region.results), *found[len(wanted) :]]

    bodies = {name: functools.partial(run, name) for name in op.regions}
    return ops.build_call(op.attrs["name"], op.attrs["derivative"], given, bodies)


@rule(ops.scan)
def _scan(batch: Batch, op: Op, *operands: Value) -> Values:
    carried, scanned = op.attrs["carried"], op.attrs["scanned"]
    differs = _through(op, _differing(op.operands, operands))
    state, arrays, fixed = ops.split(operands, carried, scanned)

    def steps_first(values: Values, likes: Values) -> list[Value]:
        return [
            ops.moved(x, 0, 1) if x.rank > y.rank else x
            for x, y in zip(values, likes, strict=False)
        ]

    def step(*values: Value) -> Values:
        body = op.attrs["body"]
        return batch.where(differs, batch.run(body, [*values, *fixed]), body.results)

    start = batch.where(differs, state, op.results)
    arrays = steps_first(arrays, op.operands[carried:])
    results = ops.build_scan(step, start, arrays, op.attrs["length"], op.attrs["reverse"])
    return [*results[:carried], *steps_first(results[carried:], op.results[carried:])]


@rule(ops.while_)
def _while(batch: Batch, op: Op, *operands: Value) -> Values:
    test, body, limit = op.attrs["test"], op.attrs["body"], op.attrs["limit"]
    given = _differing(op.operands, operands)
    differs = _through(op, given)
    state, fixed = ops.split(operands, len(op.results))
    start = batch.where(differs, state, op.results)

    def shared_test(*state: Value) -> Value:
        (go_on,) = batch.run(test, [*state, *fixed])
        return go_on if batch.live is None else go_on & _any(batch.live)

    def shared_body(*state: Value) -> Values:
        return batch.where(differs, batch.run(body, [*state, *fixed]), op.results)

    if not _diverges(op, given):
        return ops.build_while(shared_test, shared_body, start, limit)

    # A finished lane keeps its state, on which its test has passed its checks and failed already.
    def running(*state: Value) -> Value:
        (go_on,) = batch.all_of(batch.run(test, [*state, *fixed]), test.results)
        return go_on if batch.live is None else go_on & batch.live

    def step(*state: Value) -> Values:
        go_on = running(*state)
        after = Batch(batch.size, go_on).enter(body, [*state, *fixed])
        return [_choose(go_on, new, old) for new, old in zip(after, state, strict=True)]

    return ops.build_while(lambda *state: _any(running(*state)), step, start, limit)
