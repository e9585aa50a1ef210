"""Runs IR in NumPy. What it computes is what the IR means."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.ir import dims
from edgewise.ir.context import context
from edgewise.ir.core import Function, Op, Trait
from edgewise.ir.location import located
from edgewise.ir.types import TensorType, bind_sizes, substitute


def sizes_for(function: Function, types: Sequence[TensorType]) -> dict[str, int]:
    """The sizes that arguments of these types give, if they fit and meet the constraints."""
    names = [param.name or str(position) for position, param in enumerate(function.params)]
    sizes = bind_sizes(names, function.param_types, types)
    for constraint in function.constraints:
        constraint.impose(sizes)
    return sizes


def interpret(function: Function, args: Sequence[Any]) -> list[np.ndarray]:
    arrays = [np.asarray(arg) for arg in args]
    sizes = sizes_for(function, [TensorType(x.shape, x.dtype) for x in arrays])
    with np.errstate(all="ignore"), located(None):
        return _Interpreted(function, sizes)(*arrays)


def evaluate(op: Op, arrays: Sequence[np.ndarray], sizes: Mapping[str, int]) -> list[np.ndarray]:
    """One op's results on these operands."""
    attrs = {name: substitute(value, sizes) for name, value in op.attrs.items()}
    attrs |= {name: _Interpreted(region, sizes) for name, region in op.regions.items()}
    with np.errstate(all="ignore"):
        results = op.kind.reference_rule(*arrays, **attrs)
    return [np.asarray(x) for x in (results if isinstance(results, list) else [results])]


class _Interpreted:
    """A function as references get their regions: one that can be called on arrays."""

    def __init__(self, function: Function, sizes: Mapping[str, int]) -> None:
        self._function = function
        self._sizes = dict(sizes)
        self._last_use = {x: op for op in function.ops for x in op.operands}
        for result in function.results:
            self._last_use.pop(result, None)
        self.result_types = [substitute(type, sizes) for type in function.result_types]

    def __call__(self, *args: np.ndarray) -> list[np.ndarray]:
        values = dict(zip(self._function.params, args, strict=True))
        for op in self._function.ops:
            context.location = op.location
            results = evaluate(op, [values[x] for x in op.operands], self._sizes)
            values.update(zip(op.results, results, strict=True))
            if Trait.BINDS in op.kind.traits:
                self._sizes |= dict.fromkeys(dims.names_in(op.attrs["size"]), int(results[0]))
            for operand in op.operands:
                if self._last_use.get(operand) is op:
                    values.pop(operand, None)
        return [values[result] for result in self._function.results]
