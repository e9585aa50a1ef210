"""Tables at an address that XLA cannot take. Each is a slice of a parameter that starts earlier.

XLA fuses that slice into a gather or an elementwise op, but copies it whole for a product, a
reduction or a loop. So the first two read it a tile of rows at a time, and a loop slices it itself.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, inline
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.ops.rules import normalized, other_axes, replaced
from edgewise.passes import tiles
from edgewise.passes.flow import CONTROL, with_captures
from edgewise.passes.rewriter import rebuild, remove_dead_code

TILE_BYTES = 2**20
FEWEST_TILES = 8


def read_whole(function: Function, tables: Collection[int]) -> set[int]:
    """Those of these parameters of which XLA would make a whole copy."""
    source = {function.params[i]: i for i in tables}
    whole = set(function.results)
    for op in function.ops:
        given = [i for i, x in enumerate(op.operands) if x in source]
        if given == [0] and op.results and _is_table(op.results[0], function.params):
            source[op.results[0]] = source[op.operands[0]]
        elif op.kind in CONTROL and all(op.operands[i].op is None for i in given):
            skipped = op.kind is ops.cond
            for region in op.regions.values():
                inner = read_whole(region, [i - skipped for i in given])
                whole.update(op.operands[i + skipped] for i in inner)
        elif not op.kind.elementwise:
            whole.update(op.operands[op.kind in (ops.gather, ops.slice_) :])
    return {source[x] for x in whole if x in source}


def only_selected(function: Function, tables: Collection[int]) -> set[int]:
    """Those of the constants with these ids that end up only in selections and sorts."""
    sources: dict[Value, set[int]] = defaultdict(set)
    selected, others = set[int](), set[int]()
    for op in function.ops if tables else ():
        found = set().union(*(sources[x] for x in op.operands))
        if op.kind is ops.constant:
            sources[op.result] = {id(op.attrs["value"])}.intersection(tables)
        elif op.kind.traits & (Trait.ELEMENTWISE | Trait.MOVES):
            sources[op.result] = found
        else:
            is_selection = Trait.SELECTS in op.kind.traits or op.kind in (ops.sort, ops.kth)
            (selected if is_selection else others).update(found)
    return selected.difference(others, *(sources[x] for x in function.results))


def _is_table(x: Value, params: Collection[Value]) -> bool:
    x = op.operands[0] if (op := x.made_by(ops.reshape)) else x
    return (op := x.made_by(ops.slice_)) is not None and op.operands[0] in params


def in_tiles(function: Function, tables: Collection[int]) -> Function:
    """`tables` are the positions of such parameters."""
    shifted, params = {function.params[i] for i in tables}, set[Value]()
    rows_of: dict[Value, int] = {}
    """For each value that is made row by row from a table, the axis of those rows."""

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        params.update(new for new, old in zip(operands, op.operands, strict=True) if old in shifted)
        if op.kind in CONTROL and any(_is_table(x, params) for x in operands):
            return with_captures(op, operands, lambda name, xs: enter(op.attrs[name], xs))
        found = {rows_of[x] for x in operands if x in rows_of}
        if found and (tiled := _tiled(op, operands, rows_of)):
            return tiled
        results = copy_op(op, operands)
        if results and _is_table(results[0], params):
            rows_of[results[0]] = 0
        elif len(found) == 1 and op.kind is ops.transpose:
            rows_of[results[0]] = op.attrs["axes"].index(*found)
        elif len(found) == 1 and op.kind.elementwise:
            (rows_of[results[0]],) = found
        return results

    def enter(region: Function, args: Sequence[Value]) -> list[Value]:
        tables = {x: _rebuilt(x) for x in args if _is_table(x, params)}
        rows_of.update(dict.fromkeys(tables.values(), 0))
        return inline(region, [tables.get(x, x) for x in args], build)

    return remove_dead_code(rebuild(function, build)) if tables else function


def _tiled(op: Op, operands: Sequence[Value], rows_of: dict[Value, int]) -> Sequence[Value] | None:
    side = next(i for i, x in enumerate(operands) if x in rows_of)
    x = operands[side]
    axis, total = rows_of[x], int(x.shape[rows_of[x]])
    height = max(1, total * TILE_BYTES // x.type.nbytes)
    if total < FEWEST_TILES * height or op.results[0].type.nbytes >= x.type.nbytes:
        return None

    def alone(rows: Value) -> Sequence[Value]:
        return copy_op(op, replaced(operands, side, _tile(x, axis, rows, rows_of)))

    if op.kind is ops.dot and not op.attrs["left_batch"]:
        mine, theirs = (op.attrs[name] for name in ("left", "right")[:: -1 if side else 1])
        if axis not in mine:
            before = operands[0].rank - len(theirs) if side else 0
            return _joined(alone, total, height, before + other_axes(mine, x.rank).index(axis))
        if x.dtype != dtypes.widened(x.dtype) or x.dtype == dtypes.bool_:
            return None  # Each part of the sum would be rounded to half precision.
        other, along = operands[1 - side], theirs[mine.index(axis)]

        def both(rows: Value) -> Sequence[Value]:
            parts = _tile(x, axis, rows, rows_of), _tile(other, along, rows, rows_of)
            return copy_op(op, parts[:: -1 if side else 1])

        return [_summed(both, total, height, op.result)]
    if op.kind is ops.sum_ or Trait.SELECTS in op.kind.traits:
        kept = other_axes(normalized(op.axes, x.rank), x.rank)
        if axis in kept:
            place = axis if op.results[0].rank == x.rank else kept.index(axis)
            return _joined(alone, total, height, place)
        if op.kind is ops.sum_ and x.dtype == dtypes.widened(x.dtype):
            return [_summed(alone, total, height, op.result)]
        if op.kind in (ops.max_, ops.min_):
            count = -(-total // height)
            starts = [tiles.starts(count, height)]
            (each,) = ops.build_scan(
                lambda start: alone(tiles.rows(start, height)), [], starts, count
            )
            return op.kind.many(each, **{**op.attrs, "axes": (0,)})
    return None


Body = Callable[[Value], Sequence[Value]]


def _joined(body: Body, total: int, height: int, place: int) -> list[Value]:
    """The last tile repeats the last row, and the repeats are dropped."""
    count = -(-total // height)

    def step(start: Value) -> list[Value]:
        return [ops.moved(x, place, 0) for x in body(tiles.rows(start, height))]

    stacks = ops.build_scan(step, [], [tiles.starts(count, height)], count)
    rows = (ops.reshaped(x, [count * height, *x.shape[2:]]) for x in stacks)
    return [ops.moved(ops.slice_axis(x, 0, 0, total), 0, place) for x in rows]


def _summed(body: Body, total: int, height: int, like: Value) -> Value:
    count, left = divmod(total, height)
    start = ops.splat(total - left, like.type.with_shape(()).with_dtype(dtypes.i64))

    def step(so_far: Value, start: Value) -> list[Value]:
        return [so_far + body(tiles.rows(start, height))[0]]

    first = body(tiles.rows(start, left))[0] if left else ops.zeros_like(like)
    return ops.build_scan(step, [first], [tiles.starts(count, height)], count)[0]


def _tile(x: Value, axis: int, rows: Value, rows_of: dict[Value, int]) -> Value:
    """x at these positions of an axis. The table's slice is made again here, inside the loop."""
    op, shape = x.op, replaced(x.shape, axis, rows.shape[0])
    if (number := ops.splat_value(x)) is not None:
        return ops.splat(number, x.type.with_shape(shape))
    if op and op.kind is ops.broadcast:
        (source,), axes = op.operands, op.attrs["axes"]
        part = _tile(source, axes.index(axis), rows, rows_of) if axis in axes else source
        return ops.spread(part, shape, axes)
    if op and rows_of.get(x) == axis:
        if op.kind is ops.transpose:
            inner = _tile(op.operands[0], op.attrs["axes"][axis], rows, rows_of)
            return ops.transposed(inner, op.attrs["axes"])
        if op.kind.elementwise:
            parts = {y: _tile(y, axis, rows, rows_of) for y in dict.fromkeys(op.operands)}
            return op.kind(*map(parts.get, op.operands), **op.attrs)
        x = _rebuilt(x)
    return ops.moved(ops.gather(x, rows, axes=(axis,)), 0, axis)


def _rebuilt(x: Value) -> Value:
    return x if x.op is None else copy_op(x.op, [_rebuilt(x.op.operands[0])])[0]
