"""Verifies IR, hand-written too, against the ops' type rules."""

import dataclasses

from edgewise.ir.builder import Builder
from edgewise.ir.core import Function
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.location import located
from edgewise.ir.ops.rules import check_shape


def check_shapes(function: Function) -> Function:
    """The same function, with a constraint for whatever its sizes leave undecided."""
    with Builder() as builder:
        builder.constraints.update(dict.fromkeys(function.constraints))
        _check(function)
    return dataclasses.replace(function, constraints=tuple(builder.constraints))


def _check(function: Function) -> None:
    for param in function.params:
        check_shape(f"parameter %{param.name}", param.shape)
    for op in function.ops:
        for region in op.regions.values():
            _check(region)
        with located(op.location):
            declared = [result.type for result in op.results]
            inferred = op.kind.infer([operand.type for operand in op.operands], op.attrs)
            if declared != inferred:
                same_shapes = [x.shape for x in declared] == [x.shape for x in inferred]
                gives, said = (", ".join(map(str, x)) or "nothing" for x in (inferred, declared))
                raise (DTypeError if same_shapes else ShapeError)(
                    f"{op.kind.name} gives {gives}, but is declared to give {said}",
                    f"declare {gives}",
                )
