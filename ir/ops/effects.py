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
    formatted: bool = False,
) -> Any:
    """Raises `error` unless all of `ok` holds.

    `{0}` and `{1}` in the message stand for the details, i64 arrays of ok's shape, at the first
    position that fails. No pass removes, moves or reorders a check. `marked` says that a result
    shows the failure too, so that a program in which nothing can raise may do without it.

    A `formatted` message has the fields of a `print`. There may be any number of details then, of
    any type, and with more axes after ok's.
    """
    check_dtype("check", ok, dtypes.BOOL)
    check_choice("check", "error", error, list(ERROR_KINDS))
    if formatted:
        own = [x.with_shape(x.shape[ok.rank :]) for x in details]
        check_fields("check", message, own)
        expected = [x.with_shape(ok.shape + x.shape) for x in own]
    else:
        expected = [ok.with_dtype(dtypes.i64)] * min(len(details), MAX_DETAILS)
    check_same_types("check's detail", expected, details)
    return []


@check.reference
def _(
    ok: Any, *details: Any, error: str, message: str, hint: str, formatted: bool = False, **_: Any
) -> Any:
    if ok.all():
        return []
    shown = [detail[np.unravel_index(np.argmin(ok), ok.shape)] for detail in details]
    if formatted:
        raise ERROR_KINDS[error](filled_in(message, shown), hint)
    raise ERROR_KINDS[error](fill(message, shown), fill(hint, shown))


@define("print", Trait.EFFECT)
def print_(*values: TensorType, format: str, stderr: bool = False, droppable: bool = False) -> Any:
    """Writes `format`, with operands for its numbered fields, when the call ends.

    A field is Python's, as in `{0:.3f}` or `{1!r}`, or has a `%` conversion, as in `{0:%5d}`.
    `{0[1,2]}` cuts a padded operand to the sizes in two others, `{0?1}` shows a float as an
    integer if the other holds, and `{0|1}` shows None unless it does. Of the `droppable` lines of
    a `while` without a limit, only the first 1,000 are kept.
    """
    check_fields("print", format, values)
    return []


@print_.reference
def _(*values: np.ndarray, format: str, stderr: bool, **_: Any) -> Any:
    (sys.stderr if stderr else sys.stdout).write(filled_in(format, values))
    return []
