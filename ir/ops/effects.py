"""Checks and prints. They have no results, and no pass removes or reorders one."""

import sys
from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.core import Trait
from edgewise.ir.errors import ERROR_KINDS, fill
from edgewise.ir.fields import check_fields, filled_in
from edgewise.ir.ops.rules import check_choice, check_dtype, check_same_types
from edgewise.ir.record import define
from edgewise.ir.types import TensorType

MAX_DETAILS = 2


@define("check", Trait.EFFECT)
def check(
    ok: TensorType,
    *details: TensorType,
    error: str,
    message: str,
    hint: str = "",
    marked: bool = False,
) -> Any:
    """Raises `error` unless all of `ok` holds.

    `{0}` and `{1}` in the message stand for the details, i64 arrays of ok's shape, at the first
    position that fails. No pass removes, moves or reorders a check. `marked` says that a result
    shows the failure too, so that a program in which nothing can raise may do without it.
    """
    check_dtype("check", ok, dtypes.BOOL)
    check_choice("check", "error", error, list(ERROR_KINDS))
    expected = [ok.with_dtype(dtypes.i64)] * min(len(details), MAX_DETAILS)
    check_same_types("check's detail", expected, details)
    return []


@check.reference
def _(ok: np.ndarray, *details: np.ndarray, error: str, message: str, hint: str, **_: Any) -> Any:
    if ok.all():
        return []
    shown = [detail.flat[np.argmin(ok)] for detail in details]
    raise ERROR_KINDS[error](fill(message, shown), fill(hint, shown))


@define("print", Trait.EFFECT)
def print_(*values: TensorType, format: str, stderr: bool = False) -> Any:
    """Writes `format`, with operands for its numbered fields, when the call ends.

    A field is Python's, as in `{0:.3f}` or `{1!r}`, or has a `%` conversion, as in `{0:%5d}`.
    """
    check_fields(format, values)
    return []


@print_.reference
def _(*values: np.ndarray, format: str, stderr: bool) -> Any:
    (sys.stderr if stderr else sys.stdout).write(filled_in(format, values))
    return []
