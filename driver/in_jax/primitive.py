"""A JAX primitive that stands for an IR function. Our passes answer JAX's questions about it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jaxlib.mlir.dialects import func

from edgewise.driver import targets
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import Target, compile_for
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.core import Function
from edgewise.passes.transforms.autodiff import linearize
from edgewise.passes.transforms.vmap import Batch

_TARGETS = {"cpu": targets.NATIVE, "cuda": targets.GPU, "rocm": targets.GPU, None: targets.PORTABLE}


class Inlined:
    """The primitive's parameter. It keeps what was derived from its function."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.jitted = jax.jit(lambda *args: edgewise_call.bind(*args, inlined=self), inline=True)
        self.batched = functools.lru_cache(16)(lambda *how: Inlined(_batched(function, *how)))

    def __repr__(self) -> str:
        return self.function.name


edgewise_call = Primitive("edgewise")
edgewise_call.multiple_results = True


@edgewise_call.def_impl
def _run(*args: Any, inlined: Inlined) -> Any:
    with jax.disable_jit(False):
        return inlined.jitted(*args)


@edgewise_call.def_abstract_eval
def _result_types(*args: Any, inlined: Inlined) -> list[Any]:
    results = [jax.core.ShapedArray(*type) for type in inlined.function.result_types]
    varying = next((x for x in args if x.manual_axis_type.varying), None)
    if varying is None:
        return results
    return [
        varying.update(
            x.shape, x.dtype, False, sharding=varying.sharding.update(spec=x.sharding.spec)
        )
        for x in results
    ]


def _varying_alike(args: Sequence[Any]) -> Sequence[Any]:
    """Under `shard_map`, marks shared arguments as varying, so that JAX sums their gradients."""
    varying = [jax.typeof(x).manual_axis_type.varying for x in args]
    every = frozenset().union(*varying)
    return [
        x if own == every else jax.lax.pcast(x, tuple(sorted(every - own)), to="varying")
        for x, own in zip(args, varying, strict=True)
    ]


def _sharing_devices(axes: Any) -> int:
    """How many devices JAX may partition our module over. In `shard_map`, some axes are manual."""
    if not hasattr(axes, "manual_axes"):
        return getattr(axes, "num_devices", 1)
    return math.prod(n for name, n in axes.mesh.shape.items() if name not in axes.manual_axes)


def _inline(context: Any, *args: Any, inlined: Inlined, target: Target) -> Sequence[Any]:
    outer = context.module_context
    convention = Convention(inlined=True, outer_devices=_sharing_devices(outer.axis_context))
    # Kernels can neither leave the process nor be partitioned.
    if target.travels_as and (outer.lowering_parameters.for_export or convention.is_partitioned):
        target = targets.find_target(target.travels_as)
    module = compile_for(inlined.function, target, convention).mlir(outer.context)
    name = mlir.merge_mlir_modules(outer.module, "edgewise", module, outer.symbol_table)
    return func.CallOp(outer.symbol_table[name].type.results, name, list(args)).results


for _platform, _target in _TARGETS.items():
    mlir.register_lowering(edgewise_call, functools.partial(_inline, target=_target), _platform)


def _batched(function: Function, size: int, axes: tuple[int | None, ...]) -> Function:
    with Builder() as builder:
        args = []
        for x, axis in zip(function.params, axes, strict=True):
            shape = x.shape if axis is None else (*x.shape[:axis], size, *x.shape[axis:])
            param = builder.param(x.type.with_shape(shape), x.name)
            args.append(param if axis is None else ops.moved(param, axis, 0))
        batch = Batch(size)
        results = batch.all_of(batch.run(function, args), function.results)
        return builder.finish(results, function.name)


def _batch(args: Sequence[Any], axes: Sequence[int | None], *, inlined: Inlined) -> Any:
    size = next(x.shape[axis] for x, axis in zip(args, axes, strict=True) if axis is not None)
    results = edgewise_call.bind(*args, inlined=inlined.batched(size, tuple(axes)))
    return results, [0] * len(results)


batching.primitive_batchers[edgewise_call] = _batch


def _pullback(function: Function, wanted: Sequence[int], seeded: Sequence[int]) -> Function:
    """From the arguments and the cotangents of the `seeded` results, the `wanted` gradients."""
    with Builder() as builder:
        args = builder.params_like(function)
        seeds = {i: builder.param(function.results[i].type, "cotangent") for i in seeded}
        pull_back = linearize(function, args, wanted)[1]
        found = pull_back([seeds.get(i) for i in range(len(function.results))])
        gradients = [found[i] or ops.zeros_like(args[i]) for i in wanted]
        return builder.finish(gradients, f"{function.name}_gradient")


def differentiable(function: Function) -> Callable[..., Sequence[Any]]:
    """Calls the function from JAX. Its gradient is made the same way, so gradients nest."""
    inlined = Inlined(function)
    pullback = functools.cache(lambda *which: differentiable(_pullback(function, *which)))

    @jax.custom_vjp
    def call(*args: Any) -> Sequence[Any]:
        return edgewise_call.bind(*args, inlined=inlined)

    def forward(*primals: Any) -> Any:
        args = [x.value for x in primals]
        # Residuals can hold only arrays, so the positions travel as the keys of a dict.
        return call(*args), (args, {i: None for i, x in enumerate(primals) if x.perturbed})

    def backward(residuals: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        args, perturbed = residuals
        wanted = tuple(i for i in perturbed if function.params[i].dtype in dtypes.INEXACT)
        seeds = {
            i: g
            for i, g in enumerate(cotangents)
            if not isinstance(g, SymbolicZero) and function.results[i].dtype in dtypes.INEXACT
        }
        found = pullback(wanted, tuple(seeds))(*args, *seeds.values()) if seeds and wanted else []
        return tuple(map(dict(zip(wanted, found, strict=False)).get, range(len(args))))

    call.defvjp(forward, backward, symbolic_zeros=True)
    return lambda *args: call(*_varying_alike(args))
