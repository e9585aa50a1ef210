"""`vmap`: a function of one example, applied to many."""

import functools
from collections.abc import Callable
from typing import Any

from edgewise.driver import stepping
from edgewise.driver.eager import call_traced
from edgewise.driver.signature import Signature
from edgewise.frontend.capture.tracing import Parameter, trace_nested
from edgewise.frontend.core import trees
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import as_axis, value
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import tracers_in
from edgewise.ir import ops
from edgewise.ir.constraints import require_equal
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError, TraceError
from edgewise.passes.transforms.padding.data_sizes import pad_data_sizes
from edgewise.passes.transforms.vmap import Batch


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """`fn` for each position along an axis of its arguments, with the results stacked.

    `in_axes` is an axis for all arguments, or a tuple with an entry for each positional one: an
    axis, None for an argument that all positions share, or a container of those, nested as the
    argument is. Keyword arguments are mapped along axis 0. `out_axes` places the new axis in the
    results in the same way.
    """
    signature = Signature(fn)

    def axes_in(structure: Structure) -> list[Any]:
        positional, keywords = trees.branches(structure).values()
        axes = _for_each_leaf(in_axes, positional, "in_axes")
        return axes + _for_each_leaf(0, keywords, "in_axes")

    def axes_out(structure: Structure) -> list[Any]:
        return _for_each_leaf(out_axes, structure, "out_axes")

    def traced(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        with on_behalf_of("vmap"):
            axes = axes_in(structure)
            is_mapped = [axis is not None for axis in axes]
            structure, opened = trees.keeping_unless(structure, (args, kwargs), is_mapped)
            leaves, axes = [leaves[i] for i in opened], [axes[i] for i in opened]
            names = signature.leaf_names(structure)
            mapped = {
                i: _batch_first(names[i], leaves[i], axis)
                for i, axis in enumerate(axes)
                if axis is not None
            }
            batch = Batch(_common_size({names[i]: x for i, x in mapped.items()}))

            def one_example(*rows: Any) -> Any:
                chosen = dict(enumerate(leaves)) | dict(zip(mapped, rows, strict=True))
                return signature.flat_function(structure)(*chosen.values())

            rows = [Parameter(names[i], x.type.with_shape(x.shape[1:])) for i, x in mapped.items()]
            shared = [x for i, x in enumerate(leaves) if i not in mapped]
            shared += trees.users_objects(structure)
            with watching.observer.traced_once("vmap", fn, *shared):
                function, returned, captured = trace_nested(one_example, rows, "vmap")
            function, _ = pad_data_sizes(function, gated=True)
            results = batch.run(function, [*mapped.values(), *captured])
            places = axes_out(returned)
            stacked = map(functools.partial(_placed, batch), results, function.results, places)
            return tracers_in(returned, list(stacked))

    @functools.wraps(fn, updated=())
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        if context.is_jit_disabled and context.builder is None:
            results = stepping.vmap(fn, (args, kwargs), axes_in, axes_out)
            if results is not NotImplemented:
                return results
        return call_traced(traced, args, kwargs, like=fn)

    return vectorized


def _for_each_leaf(axes: Any, structure: Structure, name: str) -> list[Any]:
    """An axis or None stands for all the leaves below it."""
    found = trees.spread_over(structure, axes, name, lambda x: not trees.is_container(x))
    if nested := list(filter(trees.is_container, found)):
        raise TraceError(f"{name} has {nested[0]!r} for an array", "give one axis, or None")
    return found


def _batch_first(name: str, leaf: Any, axis: Any) -> Value:
    x = value(leaf)
    if x.rank == 0:
        raise ShapeError(
            f"vmap cannot map over {name}, which is {x.type}", "give it None in in_axes"
        )
    return ops.moved(x, as_axis(x, axis), 0)


def _common_size(mapped: dict[str, Value]) -> Dim:
    if not mapped:
        raise ShapeError("vmap has no array to map over", "give one an axis in in_axes")

    def complaint() -> ShapeError:
        sizes = ", ".join(f"{x.shape[0]} in {name}" for name, x in mapped.items())
        return ShapeError(f"vmap needs one size to map over, but has {sizes}", "check in_axes")

    first, *others = (x.shape[0] for x in mapped.values())
    for size in others:
        require_equal(first, size, complaint)
    return first


def _placed(batch: Batch, x: Value, like: Value, axis: Any) -> Value:
    if axis is not None:
        x = batch.each(x, like)
        return ops.moved(x, 0, as_axis(x, axis))
    if x.rank > like.rank:
        raise ShapeError(
            f"out_axes is None for a result, {like.type}, that depends on a mapped argument",
            "give it an axis",
        )
    return x
