"""A nest of loops and branches as one sequential function. Its sizes are compiled in."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir as llvm

from edgewise.ir.core import Op
from edgewise.ir.dtypes import DType
from edgewise.lowering.native.builder import POINTER, Code
from edgewise.lowering.native.launch import Launch, Task, add_handler, single_task
from edgewise.lowering.native.loops.control import Regions
from edgewise.lowering.native.loops.slots import FEW, Slot, Storage
from edgewise.lowering.native.loops.status import FIELDS, Status
from edgewise.lowering.native.loops.sweeps import fill
from edgewise.lowering.native.loops.tensors import Stored, Tensor, only_element
from edgewise.lowering.native.nest import Buffers

_NAME = "edgewise_loop"


class Loop(NamedTuple):
    """It is named after its code, which depends on all of its region."""

    name: str
    text: str

    def llvm_ir(self) -> str:
        return self.text


def plan(op: Op, buffers: Buffers) -> Launch:
    module, body = llvm.Module(_NAME), op.attrs["body"]
    task = Task(module, f"{_NAME}_task")
    code = task.code
    module.add_named_metadata("edgewise.scalar", [])

    def slot(buffer: int, size: int, dtype: DType, is_lent: bool = False) -> Slot:
        pointer = code.llvm.load(code.pointer((task.buffers + buffer).address), typ=POINTER)
        return Slot(code, code.llvm.load(pointer, typ=POINTER) if is_lent else pointer, size, dtype)

    inputs = [
        Stored(slot(found.buffer, int(x.type.size), x.dtype, found.is_lent), found.layout)
        for x, found in zip(body.params, map(buffers.input, body.params), strict=True)
    ]

    def outputs() -> list[Stored]:
        return [
            Stored.filling(slot(buffer, int(x.type.size), x.dtype), x.type.static_shape)
            for x, buffer in zip(op.results, buffers.results, strict=True)
        ]

    results, in_place = outputs(), dict(enumerate(op.attrs["in_place"]))
    homes = [inputs[p] if (p := in_place.get(r, -1)) >= 0 else x for r, x in enumerate(outputs())]
    status, args = Status(code), list[Tensor](inputs)
    storage = Storage(code, task.scratch)
    if op.attrs["checked"]:
        before = [only_element(x) for x in inputs[:FIELDS]]
        status.fail_if(before[0].differs(0), before)
        args[0] = status.passing
    frame = Regions(storage, status).run(body, args, [x.slot for x in homes if x.size > FEW])
    found = frame.take_all(body.results)
    _deliver(code, found, results)
    code.leave()
    status.report(results if op.attrs["checked"] else [])
    add_handler(module, _NAME, task)
    name = f"{_NAME}_{hashlib.sha256((text := str(module)).encode()).hexdigest()[:32]}"
    scratch = buffers.results.stop if storage.scratch_bytes else 0
    return Launch(
        Loop(name, text.replace(_NAME, name)), single_task(scratch), storage.scratch_bytes
    )


def _deliver(code: Code, found: Sequence[Stored], results: Sequence[Stored]) -> None:
    """Slots have been exchanged, so that one result may lie where another belongs."""
    for place, (x, target) in enumerate(zip(found, results, strict=True)):
        if x.size <= FEW:
            fill(target, x)
            continue
        here, there = x.slot.pointer, target.slot.pointer
        with code.when(code.address_of(here).differs(code.address_of(there))):
            _exchange_elements(code, x.slot, target.slot)
            for later in (y.slot for y in found[place + 1 :] if y.size == x.size):
                is_moved = code.address_of(later.pointer).equals(code.address_of(there))
                later.point_at(code.llvm.select(is_moved.value, here, later.pointer))


def _exchange_elements(code: Code, a: Slot, b: Slot) -> None:
    for i, width in code.sweep(0, code.constant(a.size), FEW):
        here, there = (x.at(i * x.dtype.itemsize) for x in (a, b))
        mine, theirs = (code.load_from(x, a.dtype, width) for x in (here, there))
        code.store_to(here, theirs)
        code.store_to(there, mine)
