"""The elements of a constant. MLIR's bindings give bfloat16, complex and resources only as text."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.dtypes import DType
from edgewise.ir.types import TensorType

_DENSE = re.compile(r'value = dense<(?:"0x([0-9A-F]*)"|([^>"]*))>')
_RESOURCE = re.compile(r'dialect_resources: \{\s*builtin: \{\s*.*: "0x[0-9A-F]{8}([0-9A-F]*)"')
"""The first four bytes give the alignment."""


def array_of(attribute: Any) -> np.ndarray:
    """Of a splat, just the one number, since its shape may be huge."""
    view = np.asarray(memoryview(attribute))
    return np.array(view[(0,) * view.ndim] if attribute.is_splat and view.size else view)


def elements_of(constant: Any, type: TensorType) -> np.ndarray | None:
    """None if the module does not hold them."""
    if type.size == 0:
        return np.zeros((), type.dtype)
    with suppress(TypeError, BufferError):
        return array_of(constant.attributes["value"])
    # Printing an op where it stands would number its whole function.
    text = constant.clone(ip=False).operation.get_asm(print_generic_op_form=True)
    if not (found := _DENSE.search(text) or _RESOURCE.search(text)):
        return None
    if found[1] is not None:
        flat = np.frombuffer(bytes.fromhex(found[1]), type.dtype)
    else:
        part = dtypes.real_part(type.dtype)
        flat = np.array([_number(x, part) for x in re.findall(r"[-+.\w]+", found[2])], part)
        flat = flat.view(type.dtype)
    return flat.reshape(type.static_shape) if flat.size == type.size else flat.reshape(())


def _number(text: str, dtype: DType) -> Any:
    """Infinities and NaN are printed as their bits."""
    if text.startswith("0x"):
        return np.array(int(text, 16), f"u{dtype.itemsize}").view(dtype)
    return float(text)
