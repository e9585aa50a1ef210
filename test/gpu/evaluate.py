"""Runs optimized HLO with NumPy, one instruction at a time.

XLA's CPU backend would optimize it again, with faults of its own, and knows neither the layouts
nor the libraries of a GPU. Where a GPU has no order, this takes another than the interpreter's.
"""

import re

import numpy as np
from gpu import elementwise, libraries
from gpu.hlo import numbers

RULES = {}


def rule(*opcodes):
    return lambda fn: RULES.update(dict.fromkeys(opcodes, fn)) or fn


def run(computation, args, mapped=False):
    """With `mapped`, a computation on scalars is applied to each element of the arguments."""
    values = dict(zip(computation.parameters, args, strict=True))
    for x in computation.instructions:
        operands = [values[operand] for operand in x.operands]
        if x.opcode in elementwise.RULES:
            values[x] = elementwise.apply(x, operands)
        elif mapped and x.opcode in ("reshape", "broadcast", "bitcast"):
            values[x] = operands[0].view(x.shape.dtype)
        elif mapped and x.opcode in ("fusion", "call"):
            values[x] = run(*x.called(), operands, mapped)
        elif x.opcode != "parameter":
            values[x] = RULES[x.opcode](x, *operands)
    return values[computation.root]


def _as_list(value):
    return list(value) if isinstance(value, tuple) else [value]


def _as_result(values):
    return tuple(values) if len(values) > 1 else values[0]


def _map(x, args):
    results = _as_list(run(*x.called("to_apply"), args, mapped=True))
    return [np.broadcast_to(y, args[0].shape) for y in results]


RULES["custom-call"] = libraries.call
RULES["dot"] = libraries.dot
RULES["tuple"] = lambda x, *parts: parts
RULES["get-tuple-element"] = lambda x, parts: parts[int(x.attrs["index"])]
RULES["reshape"] = lambda x, a: a.reshape(x.shape.dims)
RULES["transpose"] = lambda x, a: a.transpose(x.numbers("dimensions"))
RULES["reverse"] = lambda x, a: np.flip(a, x.numbers("dimensions"))
RULES["concatenate"] = lambda x, *parts: np.concatenate(parts, *x.numbers("dimensions"))


@rule("copy", "opt-barrier", "copy-start", "copy-done", "async-done", "fusion-done")
def _same(x, a):
    return a


@rule("fusion", "call", "async-start", "fusion-start")
def _call(x, *args):
    return run(*x.called(), args)


@rule("constant")
def _constant(x):
    dtype, words = x.shape.dtype, re.findall(r"-?nan\(\w+\)|[\w.+-]+", x.inside)
    if dtype.kind in "biu":
        found = np.array([int({"true": 1, "false": 0}.get(word, word)) for word in words], dtype)
    else:
        part = np.empty(0, dtype).real.dtype
        found = np.array([float(word.partition("(")[0]) for word in words]).astype(part).view(dtype)
    return found.reshape(x.shape.dims)


@rule("iota")
def _iota(x):
    (axis,), dims = x.numbers("iota_dimension"), x.shape.dims
    counted = np.arange(dims[axis]).astype(x.shape.dtype)
    return np.broadcast_to(counted.reshape(-1, *[1] * (len(dims) - axis - 1)), dims)


@rule("broadcast")
def _broadcast(x, a):
    axes, dims = x.numbers("dimensions"), x.shape.dims
    a = a.transpose(np.argsort(axes))
    return np.broadcast_to(a.reshape([n if i in axes else 1 for i, n in enumerate(dims)]), dims)


@rule("bitcast")
def _bitcast(x, a):
    order = x.shape.major_to_minor
    memory = np.ascontiguousarray(a.transpose(x.operands[0].shape.major_to_minor)).reshape(-1)
    laid_out = memory.view(x.shape.dtype).reshape([x.shape.dims[axis] for axis in order])
    return laid_out.transpose(np.argsort(order))


@rule("slice")
def _slice(x, a):
    return a[(*(slice(*numbers(s)) for s in re.findall(r"\[.*?\]", x.attrs["slice"])), ...)]


def _window(a, starts, sizes):
    starts = [min(max(int(s), 0), n - m) for s, n, m in zip(starts, a.shape, sizes, strict=True)]
    return (*(slice(s, s + m) for s, m in zip(starts, sizes, strict=True)), ...)


@rule("dynamic-slice")
def _dynamic_slice(x, a, *starts):
    return a[_window(a, starts, x.shape.dims)]


@rule("dynamic-update-slice")
def _dynamic_update_slice(x, a, update, *starts):
    a = a.copy()
    a[_window(a, starts, update.shape)] = update
    return a


@rule("pad")
def _pad(x, a, filler):
    padding = [(*numbers(part), 0)[:3] for part in x.attrs["padding"].split("x")]
    return libraries.padded(a, filler, padding)


@rule("while")
def _while(x, state):
    test, body = x.called("condition", "body")
    while run(test, [state]):
        state = run(body, [state])
    return state


@rule("conditional")
def _conditional(x, which, *args):
    branches = x.called()
    chosen = int(not which) if which.dtype == bool else int(which)
    chosen = chosen if 0 <= chosen < len(branches) else -1
    return run(branches[chosen], [args[chosen]])


@rule("reduce")
def _reduce(x, *operands):
    """Folds the axis in halves. `init` comes in twice, as it may."""
    count, axes = len(operands) // 2, x.numbers("dimensions")
    length = int(np.prod([operands[0].shape[axis] for axis in axes]))
    inits = [np.broadcast_to(init, (1, *x.shape.dims)) for init in operands[count:]]
    rows = [np.moveaxis(a, axes, range(len(axes))) for a in operands[:count]]
    rows = [
        np.concatenate([init, a.reshape(length, *x.shape.dims), init])
        for a, init in zip(rows, inits, strict=True)
    ]
    while (half := len(rows[0]) // 2) > 0:
        joined = _map(x, [*(a[half : 2 * half] for a in rows), *(a[:half] for a in rows)])
        rows = [np.concatenate([y, a[2 * half :]]) for y, a in zip(joined, rows, strict=True)]
    return _as_result([a[0, ...] for a in rows])


@rule("sort")
def _sort(x, *operands):
    """A bitonic network, as on a GPU. It is stable only if the comparator makes it so."""
    (axis,) = x.numbers("dimensions")
    rows = [np.moveaxis(a, axis, 0).copy() for a in operands]
    places = np.arange(len(rows[0]))
    for stage in range(max(len(places) - 1, 0).bit_length()):
        for mask in (2 ** (stage + 1) - 1, *(2**bit for bit in reversed(range(stage)))):
            low = places[(places < places ^ mask) & (places ^ mask < len(places))]
            high = low ^ mask
            (swaps,) = _map(x, [a[side] for a in rows for side in (high, low)])
            for a in rows:
                a[low], a[high] = np.where(swaps, a[high], a[low]), np.where(swaps, a[low], a[high])
    return _as_result([np.moveaxis(a, 0, axis) for a in rows])


def _window_places(x, indices, dims, window_axes, operand_axes, index_map, batching):
    """For each operand axis, the start that each element's window has, and its offset in that."""
    (vector_axis,) = x.numbers("index_vector_dim")
    indices = indices[..., None] if vector_axis == indices.ndim else indices
    indices = np.moveaxis(indices, vector_axis, 0).astype(np.int64)
    grid, zero = np.indices(dims, sparse=True), np.zeros(dims, np.int64)
    batch = [grid[axis] for axis in range(len(dims)) if axis not in window_axes]
    rank = len(x.operands[0].shape.dims)
    starts, offsets = [zero] * rank, [zero] * rank
    for axis, index in zip(index_map, indices, strict=True):
        starts[axis] = zero + index[tuple(batch)]
    for axis, other in zip(*batching, strict=True):
        starts[axis] = zero + batch[other - (other > vector_axis)]
    kept = [axis for axis in range(rank) if axis not in (*operand_axes, *batching[0])]
    for axis, own in zip(kept, window_axes, strict=True):
        offsets[axis] = zero + grid[own]
    return starts, offsets


@rule("gather")
def _gather(x, a, indices):
    names = "offset_dims", "collapsed_slice_dims", "start_index_map"
    batching = x.numbers("operand_batching_dims"), x.numbers("start_indices_batching_dims")
    starts, offsets = _window_places(x, indices, x.shape.dims, *map(x.numbers, names), batching)
    parts = zip(starts, offsets, a.shape, x.numbers("slice_sizes"), strict=True)
    return np.asarray(a[tuple(s.clip(0, n - m) + o for s, o, n, m in parts)]).reshape(x.shape.dims)


@rule("scatter")
def _scatter(x, a, indices, updates):
    """Of the updates to one position, the last comes first."""
    names = "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"
    batching = x.numbers("input_batching_dims"), x.numbers("scatter_indices_batching_dims")
    starts, offsets = _window_places(x, indices, updates.shape, *map(x.numbers, names), batching)
    flat, inside = np.zeros(updates.shape, np.int64), np.ones(updates.shape, bool)
    for start, offset, size in zip(starts, offsets, a.shape, strict=True):
        flat = flat * size + start + offset
        inside = inside & (start >= 0) & (start < size - offset.max(initial=0))
    order = np.argsort(flat[inside], kind="stable")[::-1]
    places, updates, result = flat[inside][order], updates[inside][order], a.flatten()
    turns = np.arange(len(places)) - np.searchsorted(-places, -places)
    assert not (x.attrs.get("unique_indices") and turns.any()), f"{x.name} repeats a position"
    for chosen in np.split(np.argsort(turns, kind="stable"), np.cumsum(np.bincount(turns))[:-1]):
        (result[places[chosen]],) = _map(x, [result[places[chosen]], updates[chosen]])
    return result.reshape(a.shape)
