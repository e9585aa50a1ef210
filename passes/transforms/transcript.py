"""Takes the prints out of a function. Their values leave as results, so nothing calls back.

A print in a loop or a branch appends to a *log*: an array for each of its values, which the loops
and branches around it carry. A log that runs out of room goes on counting, so that the driver can
ask for the right room in a *replay*. That is the function with only its effects, which does not
raise at a failed check: it logs the check's values, and nothing after them.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import Dim
from edgewise.ir.fields import escaped, pieces_of
from edgewise.ir.location import Location
from edgewise.ir.ops.control import PREDICATE
from edgewise.ir.types import SIZE, TensorType
from edgewise.passes.flow import CONTROL, scan_by_while
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.transforms.narrow_checks import has_long_message
from edgewise.passes.transforms.prints import has_prints, only_effects
from edgewise.passes.transforms.specialize import specialize

MOST_LINES = 1000
"""A loop without a bound keeps so many of its droppable lines."""
_ROOM = 2**20
"""The bytes that a log starts with, where only the run tells how many lines it gets."""
_TYPICAL_SIZE = 1024
"""Taken for a named size, to estimate a line's bytes."""

Values = Sequence[Value]


class Line(NamedTuple):
    """What one op says, each time that it runs."""

    format: str
    results: slice
    """Its values. For a log: its count, each line's turn in the passage, and the values' arrays."""
    log: int | None = None
    """The number of its log, which is the same in a replay."""
    stderr: bool = False
    failure: tuple[str, str, Location | None] | None = None
    """For a check: its error, hint and location."""


class Transcript(NamedTuple):
    """How to read the last results."""

    passages: Sequence[Sequence[Line]] = ()
    """The lines of each op of the function's own, which may be a loop or a branch."""
    first_result: int = 0
    may_overflow: bool = False
    has_long_messages: bool = False
    """Whether it takes a replay to fill in the message of some check."""

    def wording(self) -> set[tuple[str, bool]]:
        """The lines but for their numbers, which another trace may have as text or as values."""

        def masked(format: str) -> str:
            text = "".join(x if isinstance(x, str) else "0" for x in pieces_of(format))
            return re.sub(r"\d+", "0", text)

        return {(masked(x.format), x.stderr) for passage in self.passages for x in passage}


def transcribe(function: Function) -> tuple[Function, Transcript]:
    """One without prints is returned as it is."""
    is_long = function.has_effect and any(map(has_long_message, function.walk()))
    if not has_prints(function):
        return function, Transcript((), len(function.results), has_long_messages=is_long)
    function, transcript = _Transcriber(function, {}, is_replay=False).finish()
    return function, transcript._replace(has_long_messages=is_long)


def replay(function: Function, room: Mapping[int, int]) -> tuple[Function, Transcript]:
    """Needs fixed sizes. The logs with these numbers get room for so many lines."""
    function = _with_exits(inline_calls(only_effects(function)))
    return _Transcriber(function, room, is_replay=True).finish()


_with_exits = RuleSet(repeat=False)


@_with_exits.rule(ops.scan)
def scan_with_exit(op: Op) -> Replacement:
    """A `while` can end at a failure."""
    return scan_by_while(
        op,
        op.operands,
        lambda: map(ops.zeros_like, op.results[op.attrs["carried"] :]),
        lambda args: inline(op.attrs["body"], args),
        lambda size: ops.splat(size, SIZE),
        op.attrs["length"],
    )


class _Count(NamedTuple):
    """How often an op runs."""

    most: Dim | None = 1
    is_exact: bool = True
    most_kept: Dim | None = None
    """In a loop without a bound: how many droppable lines are kept at most."""

    def times(self, steps: Dim | None, is_exact: bool) -> _Count:
        most = None if steps is None or self.most is None else self.most * steps
        return _Count(most, self.is_exact and is_exact, self.most_kept)


def _inside(op: Op) -> Iterator[Op]:
    return (x for region in op.regions.values() for x in region.walk())


def _drops_lines(op: Op) -> bool:
    is_unbounded = op.kind is ops.while_ and op.attrs["limit"] < 0
    return is_unbounded and any(x.kind is ops.print_ and x.attrs["droppable"] for x in _inside(op))


def _counted(op: Op, count: _Count) -> Iterator[tuple[Op, _Count]]:
    """The prints and checks in an op, and the loops that say how many lines they have dropped."""
    if op.kind is ops.check:
        yield op, _Count(1, False)
    elif op.kind is ops.print_:
        is_limited = op.attrs["droppable"] and count.most_kept is not None
        yield op, _Count(count.most_kept, False) if is_limited else count
    elif count.most is not None and _drops_lines(op):
        yield op, count.times(1, False)
        count = count._replace(most_kept=count.most * MOST_LINES)
    if op.kind is ops.scan:
        count = count.times(op.attrs["length"], True)
    elif op.kind is ops.while_:
        count = count.times(None if op.attrs["limit"] < 0 else op.attrs["limit"], False)
    elif op.kind is ops.cond:
        count = count.times(1, False)
    for region in op.regions.values() if op.has_effect else ():
        for inner in region.ops:
            yield from _counted(inner, count)


def _value_types(op: Op) -> list[TensorType]:
    if op.kind is ops.check:
        ok, *details = op.operands
        return [x.type.with_shape(x.shape[ok.rank :]) for x in details]
    return [x.type for x in op.operands] if op.kind is ops.print_ else [SIZE]


def _typical_bytes(type: TensorType) -> int:
    sizes = (n if isinstance(n, int) else _TYPICAL_SIZE for n in type.shape)
    return math.prod(sizes) * type.dtype.itemsize


def _first_room(count: _Count, types: Sequence[TensorType]) -> Dim:
    """Lines that are sure to come need their memory anyway. Others may never come."""
    if count.is_exact and count.most is not None:
        return count.most
    fitting = max(_ROOM // sum(map(_typical_bytes, [SIZE, *types])), 1)
    return min(count.most, fitting) if isinstance(count.most, int) else fitting


def _line(op: Op, results: slice, log: int | None) -> Line:
    if op.kind is ops.print_:
        return Line(op.attrs["format"], results, log, op.attrs["stderr"])
    if op.kind is ops.check:
        failure = op.attrs["error"], op.attrs["hint"], op.location
        return Line(op.attrs["message"], results, log, failure=failure)
    place = escaped(f"{op.location.without_folder()}: ") if op.location else ""
    text = f"dropped {{0}} more lines; a loop without a bound keeps its first {MOST_LINES}"
    return Line(f"[{place}{text}]\n", results, log)


class _Transcriber:
    def __init__(self, function: Function, room: Mapping[int, int], is_replay: bool) -> None:
        self._function = specialize(inline_calls(function), {})  # No two ops share a region.
        self._room, self._is_replay = room, is_replay
        self._state: dict[Hashable, list[Value]] = {}
        """What loops and branches carry: each op's log, the next line's `turn`, how many droppable
        lines a loop has `offered`, and whether all checks have `passed`."""
        self._passages: list[list[Line]] = []
        self._results: list[Value] = []
        self._logs = 0
        self._may_overflow = self._is_dropping = False

    def finish(self) -> tuple[Function, Transcript]:
        function = self._function
        with Builder() as builder:
            self._state["passed"] = [ops.splat(True, PREDICATE)]
            results = inline(function, builder.params_like(function), self._passage)
            transcript = Transcript(self._passages, len(results), self._may_overflow)
            return builder.finish([*results, *self._results], function.name), transcript

    def _place(self, values: Values) -> slice:
        self._results += values
        return slice(len(self._results) - len(values), len(self._results))

    def _passage(self, op: Op, operands: Values) -> Values:
        """Builds an op that is in no loop and no branch."""
        if op.kind is ops.print_ and not self._is_replay:
            self._passages.append([_line(op, self._place(operands), None)])
            return []
        numbers: dict[Op, int] = {}
        for source, count in _counted(op, _Count()):
            self._logs += 1
            if source.kind is not ops.check or (self._is_replay and has_long_message(source)):
                numbers[source] = self._logs
                self._state[source] = self._empty_log(count, _value_types(source))
        if not (numbers or self._is_replay):
            return copy_op(op, operands)
        self._state["turn"] = self._state["offered"] = [ops.splat(0, SIZE)]
        results = self._build(op, operands)
        if numbers:
            places = {x: self._place(self._state.pop(x)) for x in numbers}
            self._passages.append([_line(x, places[x], n) for x, n in numbers.items()])
        return results

    def _empty_log(self, count: _Count, types: Sequence[TensorType]) -> list[Value]:
        room = self._room.get(self._logs) or _first_room(count, types)
        self._may_overflow |= count.most is None or not dims.at_least(room, count.most)
        arrays = (x.with_shape((dims.maximum(room, 1), *x.shape)) for x in (SIZE, *types))
        return [ops.splat(0, x) for x in (SIZE, *arrays)]

    def _append(self, op: Op, values: Values, wanted: Value) -> None:
        """A scatter drops what is out of range."""
        (count, *arrays), (turn,) = self._state[op], self._state["turn"]
        at, step = ops.select(wanted, count, -1), ops.cast(wanted, dtypes.i64)
        pairs = zip(arrays, [turn, *values], strict=True)
        written = (ops.scatter(array, x, at, axes=(0,), unique=True) for array, x in pairs)
        self._state |= {op: [count + step, *written], "turn": [turn + step]}

    @property
    def _passed(self) -> Value:
        """Whether all checks so far have. Outside a replay, a failure leaves no results."""
        return self._state["passed"][0] if self._is_replay else ops.splat(True, PREDICATE)

    def _build(self, op: Op, operands: Values) -> Values:
        if op.kind is ops.print_:
            return self._print(op, operands)
        if self._is_replay and op.kind is ops.check:
            return self._check(op, *operands)
        # After a failure, a loop's test may see values for which it was not written.
        kinds = (x.kind for x in (op, *_inside(op)))
        must_stop = self._is_replay and (op.has_effect or ops.while_ in kinds)
        if not (must_stop or any(map(has_prints, op.regions.values()))):
            return copy_op(op, operands)
        if op.kind not in CONTROL:
            return self._run(op.attrs["body"], operands) if op.has_effect else copy_op(op, operands)
        if op not in self._state:
            return self._control(op, operands)
        self._state["offered"], self._is_dropping = [ops.splat(0, SIZE)], True
        results = self._control(op, operands)
        self._is_dropping, dropped = False, self._state["offered"][0] - MOST_LINES
        self._append(op, [dropped], dropped > 0)
        return results

    def _run(self, function: Function, args: Values) -> list[Value]:
        return inline(function, args, self._build)

    def _print(self, op: Op, values: Values) -> Values:
        wanted, (offered,) = self._passed, self._state["offered"]
        if self._is_dropping and op.attrs["droppable"]:
            self._state["offered"] = [offered + ops.cast(wanted, dtypes.i64)]
            wanted = wanted & (offered < MOST_LINES)
        self._append(op, values, wanted)
        return []

    def _check(self, op: Op, ok: Value, *details: Value) -> Values:
        holds = ops.all_(ok) if ok.rank else ok
        if op in self._state and ok.type.size:
            rows = [ops.reshaped(x, [ok.type.size, *x.shape[ok.rank :]]) for x in (ok, *details)]
            first = ops.argmin(rows[0], axes=(0,), dtype=dtypes.i64)
            shown = [ops.gather(x, first, axes=(0,)) for x in rows[1:]]
            self._append(op, shown, self._passed & ~holds)
        self._state["passed"] = [self._passed & holds]
        return []

    def _control(self, op: Op, operands: Values) -> Values:
        """Builds a loop or a branch that carries the state, after its own values."""
        keys = ["turn", "offered", *["passed"] * self._is_replay]
        carrier = _Carrier(self._state, [*keys, *(x for x in _inside(op) if x in self._state)])
        rules: dict[Any, Callable[..., Values]] = {
            ops.cond: self._cond,
            ops.scan: self._scan,
            ops.while_: self._while,
        }
        return carrier.unpack(rules[op.kind](op, carrier, *operands))

    def _cond(self, op: Op, carrier: _Carrier, pred: Value, *args: Value) -> Values:
        before = carrier.pack([])

        def side(name: str) -> Values:
            carrier.unpack(before)
            return carrier.pack(self._run(op.attrs[name], args))

        return ops.build_cond(pred, lambda: side("if_true"), lambda: side("if_false"))

    def _scan(self, op: Op, carrier: _Carrier, *operands: Value) -> Values:
        state, arrays, fixed = ops.split(operands, op.attrs["carried"], op.attrs["scanned"])
        length, reverse = op.attrs["length"], op.attrs["reverse"]

        def step(*values: Value) -> Values:
            return carrier.pack(self._run(op.attrs["body"], [*carrier.unpack(values), *fixed]))

        return ops.build_scan(step, carrier.pack(state), arrays, length, reverse)

    def _while(self, op: Op, carrier: _Carrier, *operands: Value) -> Values:
        """The test may print too, so it runs before the loop and after each step but the last."""
        state, fixed = ops.split(operands, len(op.results))
        limit = op.attrs["limit"]

        def tested(steps: Value, state: Values) -> Values:
            before = carrier.pack([])

            def test() -> Values:
                (go_on,) = self._run(op.attrs["test"], [*state, *fixed])
                return carrier.pack([go_on & self._passed])

            if limit < 0 or not op.attrs["test"].has_effect:
                found = test()
            else:
                found = ops.build_cond(
                    steps < limit, test, lambda: [*before, ops.splat(False, PREDICATE)]
                )
            return carrier.pack([*carrier.unpack(found), steps, *state])

        def body(*values: Value) -> Values:
            _, steps, *state = carrier.unpack(values)
            return tested(steps + 1, self._run(op.attrs["body"], [*state, *fixed]))

        start = tested(ops.splat(0, SIZE), state)
        results = ops.build_while(lambda *xs: carrier.unpack(xs)[0], body, start, limit)
        return carrier.pack(carrier.unpack(results)[2:])


class _Carrier(NamedTuple):
    """Puts a part of the state in front of a region's own values, and takes it back from there."""

    state: dict[Hashable, list[Value]]
    keys: Sequence[Hashable]

    def pack(self, own: Values) -> list[Value]:
        return [*(x for key in self.keys for x in self.state[key]), *own]

    def unpack(self, values: Values) -> list[Value]:
        *parts, own = ops.split(values, *(len(self.state[key]) for key in self.keys))
        self.state.update(zip(self.keys, parts, strict=True))
        return own
