"""The StableHLO for gather and scatter."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir.dialects import stablehlo

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.lowering.stablehlo.emitter import Emitter, i64_array, is_static, lowers

_COMBINERS = {
    "set": lambda old, new: new,
    "add": stablehlo.add,
    "min": stablehlo.minimum,
    "max": stablehlo.maximum,
}


def _index_vectors(emit: Emitter, op: Op, indices: Sequence[Any]) -> Any:
    """The indices for each axis, side by side along a new last axis."""
    type, static = op.operands[-1].type, all(x.type.is_static for x in op.operands)
    whole = type.with_shape((*type.shape, 1 if static else len(indices)))
    vectors, *others = (emit.broadcast(index, whole, range(type.rank)) for index in indices)
    if static and others:
        return stablehlo.concatenate([vectors, *others], type.rank)
    # IREE cannot always compile a concatenation at named sizes.
    for position, index in enumerate(others, 1):
        is_mine = emit.constant([i == position for i in range(len(indices))])
        mask = emit.broadcast(is_mine, whole.with_dtype(dtypes.bool_), [type.rank])
        vectors = stablehlo.select(mask, index, vectors)
    return vectors


@lowers(ops.gather)
def _gather(emit: Emitter, op: Op, x: Any, *indices: Any) -> Any:
    axes, index = list(op.attrs["axes"]), op.operands[1].type
    numbers = stablehlo.GatherDimensionNumbers.get(
        offset_dims=list(range(index.rank, op.result.rank)),
        collapsed_slice_dims=axes,
        operand_batching_dims=[],
        start_indices_batching_dims=[],
        start_index_map=axes,
        index_vector_dim=index.rank,
    )
    window = [1 if axis in axes else size for axis, size in enumerate(op.operands[0].shape)]
    vectors = _index_vectors(emit, op, indices)
    if is_static(window):
        return stablehlo.gather(x, vectors, numbers, i64_array(window))
    results = emit.result_types(op)
    return stablehlo.DynamicGatherOp(
        x, vectors, emit.sizes(window), numbers, results=results
    ).result


@lowers(ops.scatter)
def _scatter(emit: Emitter, op: Op, x: Any, updates: Any, *indices: Any) -> Any:
    axes, index, type = list(op.attrs["axes"]), op.operands[2].type, op.result.type
    numbers = stablehlo.ScatterDimensionNumbers.get(
        update_window_dims=list(range(index.rank, op.operands[1].rank)),
        inserted_window_dims=axes,
        input_batching_dims=[],
        scatter_indices_batching_dims=[],
        scattered_dims_to_operand_dims=axes,
        index_vector_dim=index.rank,
    )
    vectors = _index_vectors(emit, op, indices)
    is_unique = op.attrs["unique"] or index.size == 1  # A GPU then needs no atomics.
    built = stablehlo.ScatterOp(
        [emit.type(type)], [x], vectors, [updates], numbers, unique_indices=is_unique or None
    )
    with emit.block(built.update_computation, [type.with_shape(())] * 2) as scalars:
        stablehlo.return_([_COMBINERS[op.attrs["combine"]](*scalars)])
    return built.results
