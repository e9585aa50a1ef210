"""Runs an export on IREE, without edgewise. One compile serves every size.

    python on_iree.py extremes.ewx scores.npy

IREE ignores the module's assertions, so keeping to the manifest's `constraints` is up to you.
"""

import bundle
from iree import compiler, runtime

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
]


def run(manifest, artifact, arrays):
    binary = compiler.compile_str(artifact, input_type="stablehlo", extra_args=FLAGS)
    config = runtime.Config("local-sync")
    module = runtime.load_vm_module(
        runtime.VmModule.copy_buffer(config.vm_instance, binary), config
    )
    results = module[manifest["entry"]](*arrays)
    return [x.to_host().copy() for x in (results if isinstance(results, tuple) else [results])]


if __name__ == "__main__":
    bundle.main(run)
