"""Runs an export on IREE, without edgewise. One compile serves every size.

edgewise export model.py:extremes --arg 'f32[batch,n]' --target iree -o extremes.ewx
python on_iree.py extremes.ewx scores.npy
"""

import ctypes.util
import shlex

import bundle
from iree import compiler, runtime
from iree.compiler.tools.binaries import find_tool

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    f"--iree-llvmcpu-system-linker-path={shlex.quote(find_tool('iree-lld'))} -flavor gnu",
]


def run(manifest, artifact, arrays):
    if "iree_flags" not in manifest:
        raise ValueError("IREE can get this module wrong: export it with --target iree")
    bundle.check_arguments(manifest, arrays)  # IREE ignores the module's assertions.
    flags = FLAGS + manifest["iree_flags"]
    binary = compiler.compile_str(artifact, input_type="stablehlo", extra_args=flags)
    ctypes.CDLL(ctypes.util.find_library("m"), ctypes.RTLD_GLOBAL)  # For exp, sin and the like.
    config = runtime.Config("local-sync")
    module = runtime.load_vm_module(
        runtime.VmModule.copy_buffer(config.vm_instance, binary), config
    )
    results = module[manifest["entry"]](*arrays)
    results = results if isinstance(results, tuple) else [results]
    return bundle.checked_results(manifest, [x.to_host().copy() for x in results])


if __name__ == "__main__":
    bundle.main(run)
