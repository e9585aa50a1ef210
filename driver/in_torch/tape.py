"""What the backward pass differentiates: the IR that the forward pass ran, and not its Python."""

from collections.abc import Sequence
from typing import Any

from edgewise.driver.gradients import Linearization
from edgewise.driver.program import Program
from edgewise.frontend.core import trees
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, current, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.rewriter import remove_dead_code
from edgewise.passes.transforms.padding.data_sizes import pad_data_sizes
from edgewise.passes.transforms.replay import without


def so_far(results: Sequence[Value]) -> Function:
    """The trace that is going on, as if it ended here. It shares that trace's ops and values."""
    trace = current()
    return Function("", (*trace.params,), (*trace.ops,), (*results,), (*trace.constraints,))


def record(results: Sequence[Value]) -> tuple[Program, list[Value]]:
    """A program without effects that computes these values of the current trace again.

    It takes one list: the trace's parameters, and then the constant arrays that come second here.
    Those may be the user's own, which can change before the program runs.
    """
    function, tags = remove_dead_code(so_far(results)), current()._tags
    tables = [op for op in function.ops if op.kind is ops.constant and op.attrs["value"].ndim]
    with Builder() as builder:
        args = builder.params_like(function)
        passed = {op: builder.param(op.result.type, "table") for op in tables}

        def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
            with builder.calling(tags.get(op)):
                return [passed[op]] if op in passed else copy_op(op, operands)

        function = builder.finish(inline(function, args, build))
    function, _ = pad_data_sizes(function, gated=True)
    inputs, outputs = (trees.sequence_of([None] * len(xs)) for xs in (function.params, results))
    program = Program(without(function, [ops.print_, ops.check]), {"inputs": inputs}, outputs)
    return program, [op.result for op in tables]


def backward(
    program: Program, wanted: tuple[int, ...], inputs: Sequence[Any], gradients: Sequence[Any]
) -> list[Any]:
    """From the `gradients` of its results, those of the `wanted` inputs. None stands for zeros."""

    def of_wanted(*primals: Any) -> Any:
        moving = dict(zip(wanted, primals, strict=True))
        return program.compile("reference")([moving.get(i, x) for i, x in enumerate(inputs)])

    primals, names = [inputs[i] for i in wanted], [f"inputs.{i}" for i in wanted]
    with on_behalf_of("backward"):
        linear = Linearization(of_wanted, primals, names)
        return _conjugates(linear.pull_back(_conjugates(gradients), zeros=False))


def _conjugates(xs: Sequence[Any]) -> list[Any]:
    """PyTorch's gradient is the conjugate of our cotangent."""
    return [x.conj() if x is not None and x.dtype in dtypes.COMPLEX else x for x in xs]
