"""Fits each formatted check to the status, which has room for two numbers.

The message has "..." for its other fields. The driver fills those in by a replay.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.errors import NUMBER_FORMAT
from edgewise.ir.fields import Field, pieces_of
from edgewise.ir.ops.effects import MAX_DETAILS
from edgewise.passes.rewriter import Replacement, RuleSet

narrow_checks = RuleSet(repeat=False)


class _Narrowed(NamedTuple):
    message: str
    details: Sequence[Value]
    is_whole: bool


def is_formatted(op: Op) -> bool:
    return op.kind is ops.check and op.attrs["formatted"]


def has_formatted_checks(function: Function) -> bool:
    return function.has_effect and any(map(is_formatted, function.walk()))


def has_long_message(op: Op) -> bool:
    """Whether it is a check whose narrow form says less."""
    return is_formatted(op) and not _narrowed(op).is_whole


@narrow_checks.rule(ops.check)
def narrow_check(op: Op) -> Replacement:
    """It fails just where the other does."""
    if not is_formatted(op):
        return None
    message, details, _ = _narrowed(op)
    attrs = {**op.attrs, "message": message, "formatted": False}
    return ops.check.many(op.operands[0], *map(_as_integer, details), **attrs)


def _as_integer(x: Value) -> Value:
    if x.dtype not in dtypes.FLOAT:
        return ops.cast(x, dtypes.i64)
    return ops.bitcast(ops.cast(x, dtypes.f64), dtype=dtypes.i64)


def _narrowed(op: Op) -> _Narrowed:
    ok, *values = op.operands
    message, is_whole = "", True
    details: list[Value] = []
    for piece in pieces_of(op.attrs["message"]):
        if isinstance(piece, str):
            message, is_whole = message + piece, is_whole and "{" not in piece
            continue
        x = values[piece.position]
        if x.rank > ok.rank or x.dtype in dtypes.COMPLEX or len(details) == MAX_DETAILS:
            message, is_whole = f"{message}...", False
            continue
        how, is_exact = _spelling(piece, x.dtype)
        message += f"{{{len(details)}{how}}}"
        is_whole &= is_exact and (piece.sizes, piece.integer_if, piece.none_unless) == (None,) * 3
        details.append(x)
    return _Narrowed(message, details, is_whole)


def _spelling(field: Field, dtype: dtypes.DType) -> tuple[str, bool]:
    """What follows a number's position in a narrow message, and whether the text stays the same."""
    if dtype not in dtypes.FLOAT:
        is_plain = not field.spec and field.conversion in (None, "s")
        return "", is_plain and dtype not in (dtypes.bool_, dtypes.u64)
    spec = field.spec.removeprefix("%")
    fits = bool(re.fullmatch(NUMBER_FORMAT, spec))
    shown = dtypes.f32 if dtype == dtypes.bf16 else dtype
    is_same = fits and spec == field.spec and field.conversion is None
    return f":{shown.name}:{spec * fits}", is_same and shown == dtype
