"""A JAX primitive that stands for an IR function. Our passes answer JAX's questions about it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxlib.mlir.dialects import func

from edgewise.driver import targets
from edgewise.driver.in_jax.derived import (
    batched,
    float_results,
    pullback_of,
    results_of,
    tangents_of,
    transpose_of,
)
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import Target, compile_for
from edgewise.ir import dtypes
from edgewise.ir.core import Function

_TARGETS = {"cpu": targets.NATIVE, "cuda": targets.GPU, "rocm": targets.GPU, None: targets.PORTABLE}


class Inlined:
    """The primitive's parameter. It keeps what was derived from its function."""

    def __init__(self, function: Function) -> None:
        self._source = function
        self.result_types = function.result_types
        self.jitted = jax.jit(lambda *args: edgewise_call.bind(*args, inlined=self), inline=True)
        self.batched = functools.lru_cache(16)(lambda *how: Inlined(batched(self.function, *how)))
        self.results = functools.cache(lambda moving: Inlined(results_of(self.function, moving)))
        self.tangents = functools.cache(lambda moving: _Tangents(self.function, moving))
        self.transposed = functools.cache(lambda *how: Inlined(self._transposed(*how)))

    @property
    def function(self) -> Function:
        return self._source

    def _transposed(self, linear: Sequence[int], seeded: Sequence[int]) -> Function:
        return transpose_of(self.function, linear, seeded)

    def __repr__(self) -> str:
        return self._source.name


class _Tangents(Inlined):
    """From a function's arguments and the tangents of those that move, those of its float results.

    JAX gets a gradient by transposing this. We answer that in reverse mode, and build the forward
    mode, which a `custom_vjp` may lack, only if it is run.
    """

    def __init__(self, function: Function, moving: Sequence[int]) -> None:
        super().__init__(function)
        self._moving, self.floats = moving, float_results(function)
        self.result_types = [function.results[r].type for r in self.floats]

    @functools.cached_property
    def function(self) -> Function:
        return tangents_of(self._source, self._moving)

    def _transposed(self, linear: Sequence[int], seeded: Sequence[int]) -> Function:
        count = len(self._source.params)
        wanted = [self._moving[i - count] for i in linear]
        unread = [i for i in self._moving if i not in wanted]
        return pullback_of(self._source, wanted, [self.floats[r] for r in seeded], unread)


edgewise_call = Primitive("edgewise")
edgewise_call.multiple_results = True


@edgewise_call.def_impl
def _run(*args: Any, inlined: Inlined) -> Any:
    with jax.disable_jit(False):
        return inlined.jitted(*args)


@edgewise_call.def_abstract_eval
def _result_types(*args: Any, inlined: Inlined) -> list[Any]:
    results = [jax.core.ShapedArray(*type) for type in inlined.result_types]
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


def _batch(args: Sequence[Any], axes: Sequence[int | None], *, inlined: Inlined) -> Any:
    size = next(x.shape[axis] for x, axis in zip(args, axes, strict=True) if axis is not None)
    results = edgewise_call.bind(*args, inlined=inlined.batched(size, tuple(axes)))
    return results, [0] * len(results)


batching.primitive_batchers[edgewise_call] = _batch


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, inlined: Inlined) -> Any:
    params = inlined.function.params
    given = {
        i: t
        for i, t in enumerate(tangents)
        if type(t) is not ad.Zero and params[i].dtype in dtypes.INEXACT
    }
    results = edgewise_call.bind(*primals, inlined=inlined.results(tuple(given)))
    linear = inlined.tangents(tuple(given))
    found = _bind(linear, [*primals, *given.values()]) if given and linear.floats else []
    placed = dict(zip(linear.floats, found, strict=False))
    zeros = (ad.Zero(jax.typeof(y).to_tangent_aval()) for y in results)
    return results, [placed.get(r, zero) for r, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *args: Any, inlined: Inlined) -> list[Any]:
    linear = tuple(i for i, x in enumerate(args) if ad.is_undefined_primal(x))
    seeds = {r: g for r, g in enumerate(cotangents) if type(g) is not ad.Zero}
    known = [x for i, x in enumerate(args) if i not in linear]
    found = (
        _bind(inlined.transposed(linear, tuple(seeds)), [*known, *seeds.values()]) if seeds else []
    )
    return list(map(dict(zip(linear, found, strict=False)).get, range(len(args))))


ad.primitive_jvps[edgewise_call] = _jvp
ad.primitive_transposes[edgewise_call] = _transpose


def _bind(inlined: Inlined, args: Sequence[Any]) -> Sequence[Any]:
    return edgewise_call.bind(*_varying_alike(args), inlined=inlined)


def differentiable(function: Function) -> Callable[..., Sequence[Any]]:
    """Calls the function from JAX. Its derivatives are the same primitive, so they nest."""
    inlined = Inlined(function)
    return lambda *args: _bind(inlined, args)
