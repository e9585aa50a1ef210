"""The addresses of NumPy's vectorized sorts, from its C API. They need no GIL."""

import ctypes

import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

from edgewise.ir.dtypes import DType

ABI_VERSION = 0x02000000
_GET_ABI_VERSION, _GET_FUNCTIONS_OF_DTYPE = 0, 365
_QUICKSORT = 33


def sort_address(dtype: DType) -> int:
    """Of `int sort(void *items, npy_intp count, void *unused)`. Raises if the table is strange."""
    words = ctypes.POINTER(ctypes.c_size_t)
    opened = ctypes.PYFUNCTYPE(words, ctypes.py_object, ctypes.c_char_p)
    table = opened(("PyCapsule_GetPointer", ctypes.pythonapi))(_ARRAY_API, None)
    version = ctypes.PYFUNCTYPE(ctypes.c_uint)(table[_GET_ABI_VERSION])()
    if version != ABI_VERSION:
        raise RuntimeError(f"NumPy {np.__version__} has version {version:#x} of the C interface")
    functions = ctypes.PYFUNCTYPE(words, ctypes.py_object)(table[_GET_FUNCTIONS_OF_DTYPE])(dtype)
    address, sample = functions[_QUICKSORT], np.array([2, -1, 1], dtype)
    if address:
        sort = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_void_p)
        sort(address)(sample.ctypes.data, sample.size, None)
    if sample.tolist() != [-1, 1, 2]:
        raise RuntimeError(f"NumPy {np.__version__} has no sort in its table for {dtype}")
    return int(address)
