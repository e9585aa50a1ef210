"""The functions that JAX's transformations ask for, as IR."""

from collections.abc import Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.core import Function, Value
from edgewise.passes.transforms.autodiff import (
    first_run,
    linearize,
    or_zeros,
    push_forward,
    transposed,
)
from edgewise.passes.transforms.vmap import Batch


def batched(function: Function, size: int, axes: tuple[int | None, ...]) -> Function:
    with Builder() as builder:
        args = []
        for x, axis in zip(function.params, axes, strict=True):
            shape = x.shape if axis is None else (*x.shape[:axis], size, *x.shape[axis:])
            param = builder.param(x.type.with_shape(shape), x.name)
            args.append(param if axis is None else ops.moved(param, axis, 0))
        batch = Batch(size)
        results = batch.all_of(batch.run(function, args), function.results)
        return builder.finish(results, function.name)


def float_results(function: Function) -> list[int]:
    return [r for r, y in enumerate(function.results) if y.dtype in dtypes.INEXACT]


def _seeds(builder: Builder, likes: Sequence[Value], given: Sequence[int]) -> list[Value | None]:
    return [builder.param(x.type, "seed") if i in given else None for i, x in enumerate(likes)]


def results_of(function: Function, moving: Sequence[int]) -> Function:
    """The function under a derivative, where the rules of custom functions give the results."""
    with Builder() as builder:
        results = first_run(function, builder.params_like(function), moving)
        return builder.finish(results, function.name)


def tangents_of(function: Function, moving: Sequence[int]) -> Function:
    """From the arguments and the tangents of the `moving` ones, those of the float results."""
    with Builder() as builder:
        args, floats = builder.params_like(function), float_results(function)
        results, found = push_forward(function, args, _seeds(builder, args, moving), floats)
        tangents = [or_zeros(found[r], results[r]) for r in floats]
        return builder.finish(tangents, f"{function.name}_tangent")


def pullback_of(
    function: Function, wanted: Sequence[int], seeded: Sequence[int], unread: Sequence[int]
) -> Function:
    """From the arguments, `unread` tangents and `seeded` results' cotangents, the `wanted` ones."""
    with Builder() as builder:
        args = builder.params_like(function)
        _seeds(builder, args, unread)
        found = linearize(function, args, wanted)[1](_seeds(builder, function.results, seeded))
        gradients = [or_zeros(found[i], args[i]) for i in wanted]
        return builder.finish(gradients, f"{function.name}_gradient")


def transpose_of(function: Function, linear: Sequence[int], seeded: Sequence[int]) -> Function:
    """From the other arguments and `seeded` results' cotangents, those of the `linear` ones."""
    with Builder() as builder:
        params = function.params
        args = _seeds(builder, params, [i for i in range(len(params)) if i not in linear])
        found = transposed(function, args, _seeds(builder, function.results, seeded))
        pairs = zip(found, linear, strict=True)
        return builder.finish([or_zeros(g, params[i]) for g, i in pairs], function.name)
