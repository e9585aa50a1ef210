"""What the array API standard asks about the library itself."""

from typing import Any

from edgewise.frontend.numpy.inspection import isdtype
from edgewise.ir import dtypes
from edgewise.ir.types import MAX_RANK
from edgewise.runtime import devices


class __array_namespace_info__:
    """The capabilities, devices and types of edgewise."""

    def capabilities(self) -> dict[str, Any]:
        """Masks and shapes that depend on the data work only outside a trace, so they are False."""
        return {
            "boolean indexing": False,
            "data-dependent shapes": False,
            "max dimensions": MAX_RANK,
        }

    def default_device(self) -> str:
        return str(devices.default_device())

    def devices(self) -> tuple[str, ...]:
        return tuple(map(str, devices.available()))

    def default_dtypes(self, *, device: str | None = None) -> dict[str, Any]:
        _check_exists(device)
        return {
            "real floating": dtypes.f64,
            "complex floating": dtypes.c128,
            "integral": dtypes.i64,
            "indexing": dtypes.i64,
        }

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, Any]:
        """The standard's types by name, which leaves out half precision."""
        _check_exists(device)
        standard = sorted(dtypes.ALL - dtypes.HALF, key=lambda dtype: (dtype.kind, dtype.itemsize))
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def _check_exists(device: str | None) -> None:
    if device is not None:
        devices.handle(devices.parse_device(device))
