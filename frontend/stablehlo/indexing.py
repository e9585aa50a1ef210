"""Gather, scatter and dynamic slices, as our ops with one index array for each axis."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from edgewise.frontend.stablehlo.elementwise import convert
from edgewise.frontend.stablehlo.layout import reshaped
from edgewise.frontend.stablehlo.probes import applied, combiner_name
from edgewise.frontend.stablehlo.translation import Foreign, imports
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Function, Value
from edgewise.ir.dims import Shape
from edgewise.ir.keys import index_dtype_for
from edgewise.ir.ops.indexing import COMBINERS
from edgewise.ir.ops.rules import Axes, inverse, other_axes, pick, without
from edgewise.ir.types import TensorType


def _permuted(x: Value, order: Iterable[int], shape: Shape) -> Value:
    """Transposes and reshapes. Axes of size 1 need no transpose, which would hide x from a pass."""
    moving = [axis for axis in order if x.shape[axis] != 1]
    if moving != sorted(moving):
        x = ops.transposed(reshaped(x, pick(x.shape, sorted(moving))), inverse(inverse(moving)))
    return reshaped(x, shape)


class Windows:
    """Parts of one size in an array, one for each position in `batch`."""

    def __init__(
        self, whole: Shape, sizes: Shape, batch: Shape, starts: Mapping[int, Value]
    ) -> None:
        """`starts` has the shape `batch` for some axes. Along the others, windows start at 0."""
        self._whole, self._sizes, self._batch, self._starts = whole, sizes, batch, starts
        self.axes = tuple(a for a, size in enumerate(sizes) if size != whole[a]) or (0,)
        """Those that get an index. Along the others, each window is the whole array."""
        if self.axes[-1] == len(whole) - 1 and sizes[-1] > 1:  # Else it would go column by column.
            self.axes = tuple(range(len(whole)))
        self._wide = [a for a in self.axes if sizes[a] != 1]
        is_narrow = all(x.dtype.itemsize < 4 or x.dtype == dtypes.i32 for x in starts.values())
        dtype = index_dtype_for(max(whole, default=0)) if is_narrow else dtypes.i64
        self._index = TensorType(batch + pick(sizes, self._wide), dtype)
        inner = self.axes + other_axes(self.axes, len(whole))
        self._order = (*range(len(batch)), *(len(batch) + a for a in inner))
        """From [batch..., sizes...] to the order of the axes in our ops."""

    def _start(self, axis: int) -> Value:
        if (start := self._starts.get(axis)) is None:
            return ops.splat(0, self._index.with_shape(self._batch))
        start = ops.minimum(start, 2**63 - 1) if start.dtype == dtypes.u64 else start
        return convert(start, self._index.dtype)

    def _last(self, axis: int) -> dims.Dim:
        return self._whole[axis] - self._sizes[axis]

    def _indices(self, starts: Iterable[Value]) -> list[Value]:
        found = []
        for axis, start in zip(self.axes, starts, strict=True):
            found.append(ops.spread(start, self._index.shape, range(len(self._batch))))
            if axis in self._wide:
                along = len(self._batch) + self._wide.index(axis)
                found[-1] += ops.iota(axis=along, shape=self._index.shape, dtype=self._index.dtype)
        return found

    def clamped(self, axes: Iterable[int]) -> list[Value]:
        """The indices, once each window has been moved along these axes until it fits."""
        starts = {a: self._start(a) for a in self.axes}
        starts |= {a: ops.clip(starts[a], 0, self._last(a)) for a in axes}
        return self._indices(starts.values())

    def dropping(self) -> list[Value]:
        """The indices, with all of a window out of range if any of it is."""
        starts = list(map(self._start, self.axes))
        for axis, given in self._starts.items():
            is_checked = axis in self.axes and axis not in self._wide  # By our scatter.
            if not is_checked and ops.splat_value(given) != 0:
                fits = ops.in_range([self._start(axis)], (self._last(axis) + 1,))
                starts[0] = ops.select(fits, starts[0], -self._sizes[self.axes[0]])
        return self._indices(starts)

    def read(self, x: Value, order: Iterable[int], shape: Shape) -> Value:
        """The windows, with the axes of [batch..., sizes...] in this order, and in this shape."""
        stacked = pick(self._batch + self._sizes, self._order)
        if self._sizes == self._whole:
            found = ops.spread(x, stacked, range(len(self._batch), len(stacked)))
        else:
            found = ops.gather(x, *self.clamped(self._wide), axes=self.axes)
        return _permuted(reshaped(found, stacked), pick(inverse(self._order), order), shape)

    def arranged(self, updates: Value, order: Sequence[int]) -> Value:
        """For our scatter. `order` gives [batch..., sizes...], less axes of size 1 in a window."""
        updates = _permuted(updates, order, self._batch + self._sizes)
        return _permuted(updates, self._order, self._index.shape + without(self._sizes, self.axes))


def _starts(
    indices: Value, vector: int, targets: Axes, batching: Axes, paired: Axes
) -> tuple[Shape, dict[int, Value]]:
    """The batch's shape, and where its windows start. Along `vector` lie those for `targets`."""
    if vector == indices.rank:
        indices = reshaped(indices, (*indices.shape, 1))
    batch = without(indices.shape, [vector])
    joined = indices.made_by(ops.concat)
    if joined and joined.axes == (vector,) and all(x.shape[vector] == 1 for x in joined.operands):
        parts = list(joined.operands)
    else:
        parts = [ops.slice_axis(indices, vector, i, 1) for i in range(len(targets))]
    starts = {axis: reshaped(x, batch) for axis, x in zip(targets, parts, strict=True)}
    for axis, own in zip(batching, paired, strict=True):
        along = own - (own > vector)
        starts[axis] = ops.iota(axis=along, shape=batch, dtype=index_dtype_for(batch[along]))
    return batch, starts


@imports("gather")
def _gather(op: Foreign, x: Value, indices: Value) -> Value:
    if 0 in x.shape or 0 in op.type.shape:
        return ops.splat(0, op.type)
    attrs, batching = op.attrs, op.attrs["operand_batching_dims"]
    vector, paired = attrs["index_vector_dim"], attrs["start_indices_batching_dims"]
    batch, starts = _starts(indices, vector, attrs["start_index_map"], batching, paired)
    gone = attrs["collapsed_slice_dims"] + batching
    sizes = tuple(1 if a in gone else size for a, size in enumerate(attrs["slice_sizes"]))
    offsets = attrs["offset_dims"]
    sources = [*range(len(batch)), *(len(batch) + a for a in other_axes(gone, x.rank))]
    order = pick(sources, inverse(other_axes(offsets, op.type.rank) + offsets))
    x, sizes = (x, sizes) if x.rank else (ops.reshaped(x, (1,)), (1,))
    return Windows(x.shape, sizes, batch, starts).read(x, order, op.type.shape)


def _at(x: Value, sizes: Shape, starts: Sequence[Value]) -> Windows:
    return Windows(x.shape, sizes, (), dict(enumerate(starts)))


@imports("dynamic_slice")
def _dynamic_slice(op: Foreign, x: Value, *starts: Value) -> Value:
    if 0 in op.type.shape or x.type == op.type:
        return x if x.type == op.type else ops.splat(0, op.type)
    return _at(x, op.type.shape, starts).read(x, range(x.rank), op.type.shape)


@imports("dynamic_update_slice")
def _dynamic_update_slice(op: Foreign, x: Value, update: Value, *starts: Value) -> Value:
    if 0 in update.shape or update.shape == x.shape:
        return x if 0 in update.shape else update
    window = _at(x, update.shape, starts)
    update, indices = window.arranged(update, range(x.rank)), window.clamped(window.axes)
    return ops.scatter(x, update, *indices, axes=window.axes, unique=True)


@imports("scatter")
def _scatter(op: Foreign, *operands: Value) -> Sequence[Value]:
    combiner, attrs = op.regions[0].on_scalars, op.attrs
    arrays, (indices,), updates = ops.split(operands, len(op.types), 1)
    arrays, updates = (
        list(map(convert, xs, (y.dtype for y in op.types))) for xs in (arrays, updates)
    )
    whole, given = arrays[0].shape, updates[0].shape
    if 0 in whole or 0 in given:
        return arrays
    vector, targets = attrs["index_vector_dim"], attrs["scattered_dims_to_operand_dims"]
    batching, paired = attrs["input_batching_dims"], attrs["scatter_indices_batching_dims"]
    batch, starts = _starts(indices, vector, targets, batching, paired)
    inner = attrs["update_window_dims"]
    spanned = other_axes(attrs["inserted_window_dims"] + batching, len(whole))
    sizes = tuple(given[inner[spanned.index(a)]] if a in spanned else 1 for a in range(len(whole)))
    if not whole:  # Our scatter needs an axis.
        arrays, sizes = [ops.reshaped(x, (1,)) for x in arrays], (1,)
    windows = Windows(arrays[0].shape, sizes, batch, starts)
    order = other_axes(inner, len(given)) + inner
    updates = [windows.arranged(x, order) for x in updates]
    is_unique = bool(attrs.get("unique_indices")) or dims.product(batch) == 1
    found = scattered(arrays, updates, windows.dropping(), windows.axes, combiner, is_unique)
    return [ops.reshaped(x, whole) for x in found]


def scattered(
    arrays: Sequence[Value],
    updates: Sequence[Value],
    indices: Sequence[Value],
    axes: Axes,
    combiner: Function,
    is_unique: bool = False,
) -> Sequence[Value]:
    """Our `scatter`, with any combiner. One that it lacks is applied to one update at a time."""
    name = combiner_name(combiner)
    if name == "keep":
        return arrays
    if name == "sub":
        name, updates = "add", [-updates[0]]
    if name in COMBINERS:
        return [ops.scatter(*arrays, *updates, *indices, axes=axes, combine=name, unique=is_unique)]
    if is_unique:
        old = [ops.gather(x, *indices, axes=axes) for x in arrays]
        new = zip(arrays, applied(combiner, [*old, *updates]), strict=True)
        return [ops.scatter(x, y, *indices, axes=axes, unique=True) for x, y in new]

    def step(*values: Value) -> Sequence[Value]:
        state, update, index = ops.split(values, len(arrays), len(arrays))
        return scattered(state, update, index, axes, combiner, is_unique=True)

    count, rank = indices[0].type.size, indices[0].rank
    rows = [ops.reshaped(x, (count, *x.shape[rank:])) for x in (*updates, *indices)]
    return ops.build_scan(step, arrays, rows, count)
