"""Sorts integers in place. NumPy's vectorized sort does it, unless they are few or in order."""

from edgewise.ir import dtypes
from edgewise.ir.dtypes import i32, i64
from edgewise.lowering.native.builder import Code, Register, Span

NUMPY_SORTS = {i32: "edgewise_numpy_sort_i32", i64: "edgewise_numpy_sort_i64"}
"""The runtime gives these names to NumPy's functions."""
WIDTH = 16


def spread_evenly(i: Register, length: Register) -> Register:
    """The i-th position of a sample. The golden ratio lines up with no period in the data."""
    return (i * 2654435761 & 2**32 - 1) * length >> 32


def sort(items: Span, count: Register) -> None:
    module, name = count.code.function.module, f"sort_{items.dtype}"
    if name not in module.globals:
        code = Code(module, name, "items", "count")
        code.function.linkage = "internal"
        code.function.attributes.add("noinline")
        _define(code, Span(code.params[0], items.dtype), code.params[1])
    count.code.invoke(name, items.address, count)


def _define(code: Code, items: Span, count: Register) -> None:
    with code.when(count <= WIDTH):
        _by_counting(code, items, count)
        code.leave()
    with code.loop(0, count - 1, WIDTH) as start:
        i = start.min(count - 1 - WIDTH)
        with code.when((items.vector(i, WIDTH) > items.vector(i + 1, WIDTH)).mask().differs(0)):
            code.invoke(NUMPY_SORTS[items.dtype], items.address, count, 0)
            code.leave()
    code.leave()


def _by_counting(code: Code, items: Span, count: Register) -> None:
    """An item's place is the number of those below it, and of the equal ones before it."""
    lanes, copy = code.iota(WIDTH), Span(code.on_stack(WIDTH), items.dtype)
    every = code.variable(code.constant(dtypes.limits(items.dtype)[1], items.dtype, WIDTH))
    with code.loop(0, count) as i:
        every.set(lanes.equals(i).select(items[i], every.get()))
        copy[i] = items[i]
    with code.loop(0, count) as i:
        earlier = (code.constant(1) << i) - 1
        below = (every.get() < copy[i]).mask() | every.get().equals(copy[i]).mask() & earlier
        items[below.intrinsic("ctpop")] = copy[i]
