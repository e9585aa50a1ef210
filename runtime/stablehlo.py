"""Runs a module in the interpreter of StableHLO's specification, in a process of its own."""

from collections.abc import Sequence

from edgewise.ir.core import Function
from edgewise.ir.types import TensorType
from edgewise.runtime import plain
from edgewise.runtime.diagnostics import SizeLimit, blame
from edgewise.runtime.executable import Buffer
from edgewise.runtime.worker import Failed, Worker

MAX_ELEMENTS = 2**22
"""The most that one op may read, write or multiply. The interpreter takes microseconds for each."""

worker = Worker()


class InterpretedModule:
    """`module` is the lowering of `function`, which has plain types."""

    def __init__(self, module: bytes, function: Function, results: Sequence[TensorType]) -> None:
        self._module, self._function = module, function
        self._limit = SizeLimit("stablehlo", function, MAX_ELEMENTS, counts_products=True)
        self._dtypes = [type.dtype for type in results]

    def run(self, buffers: Sequence[Buffer]) -> list[Buffer]:
        from edgewise.runtime.stablehlo_worker import evaluate

        arrays = plain.encode(buffers)
        self._limit.check(arrays)
        try:
            answer = worker.call(evaluate, self._module, arrays)
        except Failed as failure:
            raise blame("StableHLO's interpreter", str(failure), self._function) from None
        return plain.decode(answer, self._dtypes)
