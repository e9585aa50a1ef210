"""Keeps sliding windows from being stored, which takes their width times the input's memory."""

from edgewise.ir import ops
from edgewise.ir.core import Function


def has_windows(function: Function) -> bool:
    return any(op.kind is ops.windows for op in function.walk())
