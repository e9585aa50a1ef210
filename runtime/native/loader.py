"""Loads machine code, and tells XLA of it.

Nothing is ever unloaded, not even as Python exits: XLA cannot forget a handler, and one of its
threads may be in it.
"""

import ctypes
import functools
import itertools
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import llvmlite
from llvmlite import binding as llvm

from edgewise.runtime.disk_cache import DiskCache, key_for
from edgewise.runtime.native.compiler import Processor

LLVMLITE = tuple(f"0.{minor}." for minor in range(45, 51))
FFI_MAJOR, FFI_MINOR = 0, 3
"""Later minor versions only add to the interface."""

_libraries: list[Any] = []
_numbers = itertools.count()


def check_platform(processor: Processor) -> None:
    """Raises if anything that kernels rely on is not as we know it."""
    if os.name != "posix" or processor.architecture not in ("x86_64", "aarch64"):
        raise RuntimeError(f"there are none for {processor.triple}")
    if not llvmlite.__version__.startswith(LLVMLITE):
        raise RuntimeError(f"llvmlite is {llvmlite.__version__}, which edgewise does not know")
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text("utf-8")
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header))
    if major != FFI_MAJOR or minor < FFI_MINOR:
        raise RuntimeError(f"XLA's foreign function interface is of version {major}.{minor}")


def _object_code(processor: Processor, llvm_ir: str) -> bytes:
    cache = DiskCache.from_environment()
    key = key_for(llvm_ir.encode(), llvmlite.__version__, *processor)
    if (stored := cache.load(key)) is not None:
        logging.getLogger("edgewise").debug("took a kernel from the disk cache")
        return stored
    code = processor.object_code(llvm_ir)
    logging.getLogger("edgewise").debug("compiled a kernel")
    cache.store(key, code)
    return code


def load(
    processor: Processor, llvm_ir: str, imports: Mapping[str, int], *names: str
) -> dict[str, int]:
    """The addresses of these functions. The code may call the C library, and the `imports`."""
    library = llvm.JITLibraryBuilder().add_object_img(_object_code(processor, llvm_ir))
    library.add_current_process()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in names:
        library.export_symbol(name)
    _libraries.append(loaded := library.link(_linker(), f"edgewise_{next(_numbers)}"))
    return {name: loaded[name] for name in names}


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)


def register(name: str, handler: int) -> None:
    capsule = jax.ffi.pycapsule(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(handler))
    jax.ffi.register_ffi_target(name, capsule, platform="cpu")
