"""Ends a kernel at the first check that fails.

`thread-status` has made each check a select of the status. Its number is therefore 0 wherever the
code runs on, and needs no register.
"""

from __future__ import annotations

from collections.abc import Sequence

from edgewise.ir.core import Function, Op
from edgewise.ir.ops.effects import MAX_DETAILS
from edgewise.lowering.native.builder import Code, Register
from edgewise.lowering.native.loops.frames import Frame
from edgewise.lowering.native.loops.sweeps import fill
from edgewise.lowering.native.loops.tensors import Stored, Tensor, only_element, uniform

FIELDS = 1 + MAX_DETAILS


class Status:
    def __init__(self, code: Code) -> None:
        self.passing = uniform(code.constant(0))
        """Stands for the status's number."""
        self._code, self._fields = code, [code.variable(0) for _ in range(FIELDS)]
        self._failed = code.function.append_basic_block("failed")

    def fail_if(self, condition: Register, fields: Sequence[Register]) -> None:
        with self._code.rarely(condition):
            for variable, field in zip(self._fields, fields, strict=False):
                variable.set(field)
            self._code.llvm.branch(self._failed)

    def check(self, frame: Frame, select: Op, function: Function) -> Tensor:
        """The selects of the details follow that of the number, and have its condition."""
        failed, first = select.operands[0], function.ops.index(select)
        selects = [op for op in function.ops[first : first + FIELDS] if failed in op.operands[:1]]
        fields = [only_element(frame[op.operands[1]]) for op in selects]
        self.fail_if(only_element(frame[failed]), fields)
        return self.passing

    def report(self, results: Sequence[Stored]) -> None:
        """Writes the code that a failure goes to. The results after the status become zeros."""
        with self._code.llvm.goto_block(self._failed):
            for i, target in enumerate(results):
                x = self._fields[i].get() if i < FIELDS else self._code.constant(0, target.dtype)
                fill(target, uniform(x, target.shape))
            self._code.leave()
