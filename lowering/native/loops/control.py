"""Regions, loops and branches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.overlays import overlaid
from edgewise.lowering.native.loops import reductions, writes  # noqa: F401  (for their rules)
from edgewise.lowering.native.loops.frames import Frame
from edgewise.lowering.native.loops.rules import RULES
from edgewise.lowering.native.loops.slots import FEW, Slot, Storage
from edgewise.lowering.native.loops.status import Status
from edgewise.lowering.native.loops.sweeps import lanes_for, sweep
from edgewise.lowering.native.loops.tensors import Stored, Tensor, only_element


def _steps(function: Function) -> list[tuple[Op, tuple[Value, ...]]]:
    """The ops with what each reads. An overlay does without its pads."""
    live, found = set(function.results), []
    for op in reversed(function.ops):
        if not live.isdisjoint(op.results):
            pad = overlaid(op)
            found.append((op, (op.operands[2], pad.operands[0]) if pad else op.operands))
            live.update(found[-1][1])
    return found[::-1]


class Regions:
    """Writes the code of a kernel's regions."""

    def __init__(self, storage: Storage, status: Status) -> None:
        self._storage, self._status, self._code = storage, status, storage.code

    def run(self, function: Function, args: Sequence[Tensor], owned: Iterable[Slot] = ()) -> Frame:
        """The frame then holds the results."""
        steps = _steps(function)
        reads = [x for _, operands in steps for x in set(operands)] + list(set(function.results))
        frame = Frame(self._storage, owned, reads)
        frame.define(function.params, args)
        for op, operands in steps:
            frame.begin(operands)
            frame.define(op.results, self._results(frame, op, function))
        frame.begin(function.results)
        return frame

    def _results(self, frame: Frame, op: Op, function: Function) -> Sequence[Tensor]:
        if op.kind is ops.while_:
            return self._while(frame, op)
        if op.kind is ops.cond:
            return self._cond(frame, op)
        if pad := overlaid(op):
            return [writes.overlay(frame, op.operands[2], pad)]
        if op.kind is ops.select and frame[op.operands[2]] is self._status.passing:
            return [self._status.check(frame, op, function)]
        found = RULES[op.kind](frame, op)
        return found if isinstance(found, Sequence) else [found]

    def _while(self, frame: Frame, op: Op) -> Sequence[Tensor]:
        state, fixed = ops.split(op.operands, len(op.results))
        test, body, passing = op.attrs["test"], op.attrs["body"], self._status.passing
        for x in fixed:
            frame.repeatable(x)
        changing = [x for x in state if frame[x] is not passing]
        homes = frame.take_all(changing, fixed)
        each = iter(homes)
        carried = [passing if frame[x] is passing else next(each) for x in state]
        args = [*carried, *(frame[x] for x in fixed)]
        with self._code.while_(lambda: only_element(self.run(test, args)[test.results[0]])):
            inner = self.run(body, args, [home.slot for home in homes])
            results = [
                x for x, old in zip(body.results, carried, strict=True) if old is not passing
            ]
            self._move(inner, results, list(homes))
        frame.owned |= inner.owned
        return carried

    def _cond(self, frame: Frame, op: Op) -> Sequence[Tensor]:
        pred, *operands = op.operands
        returned = {(x.type.size, x.dtype) for x in op.results}
        for x in operands:
            if (x.type.size, x.dtype) in returned:
                frame.release(x, in_any_order=True)
        args, owned = [frame[x] for x in operands], frame.hand_over(operands)
        homes: dict[int, Stored | None] = {}
        with self._code.either(only_element(frame[pred])) as sides:
            for side, branch in zip(
                sides, (op.attrs["if_true"], op.attrs["if_false"]), strict=True
            ):
                with side:
                    inner = self.run(branch, args, owned)
                    results = dict(enumerate(branch.results))
                    places = [i for i, x in results.items() if inner[x] is not self._status.passing]
                    found = self._move(
                        inner, [results[i] for i in places], [*map(homes.get, places)]
                    )
                    homes = dict(zip(places, found, strict=True))
                frame.owned |= inner.owned
        return [homes.get(i) or self._status.passing for i in range(len(op.results))]

    def _move(
        self, frame: Frame, values: Sequence[Value], homes: list[Stored | None]
    ) -> list[Stored]:
        """Puts all values into their homes at once. One without a home stays where it is."""
        small = {i: frame[x] for i, x in enumerate(values) if frame[x].size <= FEW}
        found = {i: homes[i] or frame.fresh(x.shape, x.dtype) for i, x in small.items()}
        elements = []
        for i, x in small.items():
            lanes = lanes_for([x, found[i]])
            for index in sweep(self._code, x.shape, lanes):
                elements.append((found[i], index, lanes.width, x.read(index, lanes.width)))
        large = [i for i in range(len(values)) if i not in small]
        taken = frame.take_all([values[i] for i in large])
        slots = [x.slot for x in taken]
        for place, i in enumerate(large):
            found[i] = homes[i] or taken[place]
            if (home := found[i].slot) is not (slot := slots[place]):
                home.exchange(slot)
                slots = [slot if other is home else other for other in slots]
        for target, index, width, element in elements:
            target.write(index, width, element)
        return [found[i] for i in range(len(values))]
