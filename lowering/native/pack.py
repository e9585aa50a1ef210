"""Moves the elements that a mask keeps to the front."""

from __future__ import annotations

from dataclasses import dataclass

from edgewise.ir import ops
from edgewise.ir.core import Op
from edgewise.ir.packing import mask_of
from edgewise.lowering.native.accumulator import WIDTH
from edgewise.lowering.native.launch import Kernel, Launch, Task, launch
from edgewise.lowering.native.lines import Lines
from edgewise.lowering.native.nest import Buffers, Reading


@dataclass(frozen=True)
class Pack(Kernel):
    """Each element is stored, and the next overwrites one that is dropped: no branch can miss."""

    gives_positions: bool

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading)
        (result,), line, count = tile.results, tile.line(tile.first_row), code.variable(0)
        for i, width in code.sweep(tile.start, tile.stop, WIDTH):
            line.prefetch(i, width)
            mask, *elements = line.evaluate(i, width)
            bits = mask.spread(width).mask()
            with code.when(bits.differs(0)):
                for lane in range(width):
                    at = count.get()
                    kept = i + lane if self.gives_positions else elements[0].lane(lane)
                    result[at] = kept.cast(result.dtype)
                    count.set(at + (bits >> lane & 1))
        for i, width in code.sweep(count.get(), tile.stop, WIDTH):
            result[i] = code.constant(0, result.dtype, width)


def plan(kernel_op: Op, buffers: Buffers) -> Launch:
    op = kernel_op.attrs["body"].ops[-1]
    x, mask = op.operands[1], mask_of(op)
    assert mask
    gives_positions = bool(x.made_by(ops.iota))
    nest = Lines.of(op, [mask] if gives_positions else [mask, x], buffers).along()
    return launch(Pack(Reading.of([nest], op.results), gives_positions), [nest], nest.along.size)
