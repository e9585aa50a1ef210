"""Builds a function anew, with logs that its loops and branches carry."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.control import PREDICATE
from edgewise.ir.types import SIZE, TensorType
from edgewise.passes.flow import CONTROL
from edgewise.passes.transforms.narrow_checks import has_long_message
from edgewise.passes.transforms.prints import has_prints
from edgewise.passes.transforms.specialize import specialize
from edgewise.passes.transforms.transcript.lines import Line, Transcript, line_of
from edgewise.passes.transforms.transcript.room import (
    MOST_LINES,
    Count,
    counted,
    first_room,
    inside,
    value_types,
)

Values = Sequence[Value]


class Transcriber:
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
            self._passages.append([line_of(op, self._place(operands), None)])
            return []
        numbers: dict[Op, int] = {}
        for source, count in counted(op, Count()):
            self._logs += 1
            if source.kind is not ops.check or (self._is_replay and has_long_message(source)):
                numbers[source] = self._logs
                self._state[source] = self._empty_log(count, value_types(source))
        if not (numbers or self._is_replay):
            return copy_op(op, operands)
        self._state["turn"] = self._state["offered"] = [ops.splat(0, SIZE)]
        results = self._build(op, operands)
        if numbers:
            places = {x: self._place(self._state.pop(x)) for x in numbers}
            self._passages.append([line_of(x, places[x], n) for x, n in numbers.items()])
        return results

    def _empty_log(self, count: Count, types: Sequence[TensorType]) -> list[Value]:
        room = self._room.get(self._logs) or first_room(count, types)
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
        kinds = (x.kind for x in (op, *inside(op)))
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
        """Builds a loop or a branch that carries the state too."""
        keys = ["turn", "offered", *["passed"] * self._is_replay]
        carrier = _Carrier(self._state, [*keys, *(x for x in inside(op) if x in self._state)])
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
