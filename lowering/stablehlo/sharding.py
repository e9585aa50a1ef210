"""Shardy's annotations, which tell XLA's partitioner how a mesh shards each array."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import sdy

from edgewise.ir import ops
from edgewise.ir.core import Op
from edgewise.ir.ops.rules import Axes
from edgewise.lowering.stablehlo.emitter import Emitter, lowers


def _sharding(mesh: Axes, layout: Sequence[Sequence[int]]) -> Any:
    sdy.register_dialect(mlir.Context.current)
    axes = [sdy.MeshAxisAttr.get(f"m{axis}", size) for axis, size in enumerate(mesh)]
    dimensions = [[sdy.AxisRefAttr.get(f"m{axis}") for axis in over] for over in layout]
    closed = [sdy.DimensionShardingAttr.get(over, is_closed=True) for over in dimensions]
    return sdy.TensorShardingAttr.get(sdy.MeshAttr.get(axes), closed)


@lowers(ops.per_shard)
def _per_shard(emit: Emitter, op: Op, *operands: Any) -> Any:
    mesh, body = op.attrs["mesh"], op.attrs["body"]
    pairs = list(zip(op.attrs["axes"], op.attrs["over"], strict=True))

    def shardings(values: Any) -> Any:
        layouts = ([[m for a, m in pairs if a == axis] for axis in range(x.rank)] for x in values)
        return sdy.TensorShardingPerValueAttr.get([_sharding(mesh, x) for x in layouts])

    both = shardings(op.operands), shardings(op.results)
    names = mlir.ArrayAttr.get([mlir.StringAttr.get(f"m{axis}") for axis in range(len(mesh))])
    built = sdy.ManualComputationOp(
        emit.result_types(op), operands, *both, sdy.ManualAxesAttr.get(names)
    )
    with emit.block(built.body, body.param_types) as parts:
        sdy.ReturnOp(emit.inline(body, parts))
    return built.results


def annotate(module: Any, mesh: Axes, params: Sequence[Any], results: Sequence[Any]) -> None:
    """Gives the layout of each of main's parameters and results."""
    (main,) = module.body.operations
    with module.context:
        for name, layouts in (("arg_attrs", params), ("res_attrs", results)):
            old = main.attributes[name] if name in main.attributes else [()] * len(layouts)
            main.attributes[name] = mlir.ArrayAttr.get(
                [
                    mlir.DictAttr.get(
                        {x.name: x.attr for x in given} | {"sdy.sharding": _sharding(mesh, layout)}
                    )
                    for given, layout in zip(old, layouts, strict=True)
                ]
            )
