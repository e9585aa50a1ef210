"""Reads and checks `categorical`'s temperature and filters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.operands import as_int, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, constant
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.errors import BoundsError, DTypeError, ShapeError
from edgewise.ir.types import TensorType

_HINTS = {
    "temperature": "0 takes the likeliest token, and 1 leaves the logits as they are",
    "top_k": "None keeps every token, and so does the axis' size, if max_top_k allows it",
    "top_p": "1 or None keeps every token",
    "min_p": "0 or None keeps every token",
}


class Settings:
    """Each is a column of float64 beside the rows of logits, or None for a filter that is off."""

    def __init__(
        self,
        rows: Shape,
        temperature: ArrayLike,
        top_k: ArrayLike,
        top_p: ArrayLike,
        min_p: ArrayLike,
        max_top_k: int | None,
    ) -> None:
        self._rows = rows
        self.are_valid = Tracer(value(True, shape=(*rows, 1)))
        """For `to_jax`, under which a traced setting cannot raise."""
        self._known: dict[str, np.ndarray] = {}
        self._max_top_k = None if max_top_k is None else as_int(max_top_k, "max_top_k")
        if self._max_top_k is not None and self._max_top_k < 1:
            raise BoundsError(f"categorical's max_top_k is {max_top_k}", "use 1 or more, or None")

        self.temperature = self._read(
            "temperature", temperature, lambda t: (t >= 0) & (t < np.inf), "finite, and 0 or more"
        )
        self.top_k = self.top_p = self.min_p = None
        if top_k is not None:
            most = self._max_top_k or np.inf
            wanted = f"from 1 to max_top_k, which is {most}" if self._max_top_k else "1 or more"
            self.top_k = self._read("top_k", top_k, lambda k: (k >= 1) & (k <= most), wanted)
        if top_p is not None:
            wanted = "above 0, and at most 1"
            self.top_p = self._read("top_p", top_p, lambda p: (p > 0) & (p <= 1), wanted)
        if min_p is not None:
            self.min_p = self._read("min_p", min_p, lambda p: (p >= 0) & (p <= 1), "from 0 to 1")

    def most_candidates(self, size: Dim) -> Dim:
        """How many of a row's `size` tokens can pass `top_k`."""
        known = self._known.get("top_k")
        bound = self._max_top_k if known is None else int(known.max(initial=1))
        return size if bound is None else dims.minimum(min(bound, 2**62), size)

    def _read(
        self, name: str, given: ArrayLike, allows: Callable[[Any], Any], wanted: str
    ) -> Array:
        setting = array(given)
        self._check_type(name, setting._type)
        wide, known = array(setting, dtypes.f64), constant(setting)
        column = self._column(name, wide)
        message = f"categorical needs {name} to be {wanted}"
        hint = _HINTS[name]
        if known is not None:
            self._known[name] = known
            if (refused := known[~allows(known.astype(np.float64))]).size:
                raise BoundsError(f"{message}, but it is {refused[0]}", hint)
            return column
        shown = [value(setting, dtypes.i64)] if setting.dtype in dtypes.INTEGER else []
        message += ", but it is {0}" if shown else ""
        ok = value(allows(wide))
        ops.check.many(ok, *shown, error="BoundsError", message=message, hint=hint, marked=True)
        self.are_valid = self.are_valid & allows(column)
        return column

    def _check_type(self, name: str, type: TensorType) -> None:
        if name == "top_k" and type.dtype not in dtypes.INTEGER:
            raise DTypeError(f"categorical needs integers for top_k, but has {type}", "pass an int")
        if type.dtype not in dtypes.INTEGER | dtypes.FLOAT:
            message = f"categorical needs real numbers for {name}, but has {type}"
            raise DTypeError(message, "pass a float")

    def _column(self, name: str, setting: Array) -> Array:
        try:
            return Tracer(value(setting, shape=self._rows))[..., None]
        except ShapeError:
            raise ShapeError(
                f"categorical has {name} of shape {setting.shape} for rows of shape {self._rows}",
                "give one value, or one for each row: the logits' shape without the axis",
            ) from None
