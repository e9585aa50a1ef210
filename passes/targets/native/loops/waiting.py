"""Keeps a long kernel off the calling thread, where Python could not act on Ctrl-C.

jaxlib (0.10 to 0.12) runs a module on that thread if it counts under 1,000 operations in it, and
it counts none in a kernel.
"""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.control import PREDICATE

_OPERATIONS = 2048


def seeming_work() -> Value:
    """A bool, from a branch whose other side, which never runs, has that many operations."""
    always = ops.barrier(ops.splat(True, PREDICATE))

    def never() -> list[Value]:
        places = ops.iota(axis=0, shape=(_OPERATIONS,), dtype=dtypes.i32)
        return [ops.all_(places > ops.spread(ops.cast(always, dtypes.i32), places.shape))]

    return ops.build_cond(always, lambda: [always], never)[0]
