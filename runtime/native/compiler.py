"""LLVM IR to machine code. llvmlite's global state is left alone, since Numba may share it."""

from __future__ import annotations

import functools
import os
import threading
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from edgewise.ir.errors import BackendError

_LEVELS = {
    "sse2": ("x86-64", "sse2"),
    "avx2": ("x86-64-v3", "avx2"),
    "avx512": ("x86-64-v4", "avx512vl"),
}
"""LLVM's name for each, and a feature by which a processor shows that it has it."""

_lock = threading.Lock()


class Processor(NamedTuple):
    triple: str
    name: str = ""
    features: str = ""

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")

    def optimized(self, llvm_ir: str) -> str:
        with _lock:
            return str(self._optimized(llvm_ir))

    def assembly(self, llvm_ir: str) -> str:
        with _lock:
            return str(_machine(self).emit_assembly(self._optimized(llvm_ir)))

    def object_code(self, llvm_ir: str) -> bytes:
        with _lock:
            return bytes(_machine(self).emit_object(self._optimized(llvm_ir)))

    def _optimized(self, llvm_ir: str) -> Any:
        machine, module = _machine(self), llvm.parse_assembly(llvm_ir, llvm.create_context())
        module.triple, module.data_layout = self.triple, str(machine.target_data)
        module.verify()
        # The code is written in vectors already, and more of it would only take time to compile.
        # Code that is marked as scalar gains from keeping in registers what it has just stored.
        options = llvm.create_pipeline_tuning_options(2 if "!edgewise.scalar" in llvm_ir else 1)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
        return module


@functools.cache
def _machine(processor: Processor) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        processor.name, processor.features, reloc="pic", codemodel="small"
    )


def host() -> Processor:
    """This one, or as little of it as EDGEWISE_SIMD allows."""
    return _host(os.environ.get("EDGEWISE_SIMD", "").lower())


@functools.cache
def _host(level: str) -> Processor:
    features = llvm.get_host_cpu_features()
    if not level:
        return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten())
    offered = [name for name, (_, feature) in _LEVELS.items() if features.get(feature)]
    if level not in offered:
        hint = f"use one of {', '.join(offered)}, or unset it" if offered else "unset it"
        raise BackendError(f"EDGEWISE_SIMD is {level!r}, which this processor does not have", hint)
    return Processor(llvm.get_process_triple(), _LEVELS[level][0])
