"""Runs an export on jaxlib's XLA, without edgewise. jax only finds the device and moves the data.

python on_jaxlib.py extremes.ewx scores.npy
"""

import bundle
import jax
from jax.extend.backend import get_compile_options
from jax.extend.mlir import refine_polymorphic_shapes
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo


def for_shapes(artifact, shapes):
    """XLA compiles static shapes only. This raises if they break one of the module's assertions."""
    with mlir.make_ir_context() as context, ir.Location.unknown():
        module = stablehlo.deserialize_portable_artifact(context, artifact)
        main = module.body.operations[0]
        for argument, shape in zip(main.arguments, shapes, strict=True):
            argument.set_type(ir.RankedTensorType.get(shape, argument.type.element_type))
        signature = ir.FunctionType.get([x.type for x in main.arguments], main.type.results)
        main.attributes["function_type"] = ir.TypeAttr.get(signature)
        return refine_polymorphic_shapes(
            mlir.module_to_bytecode(module),
            enable_shape_assertions=True,
            validate_static_shapes=True,
        )


def run(manifest, artifact, arrays):
    bundle.check_arguments(manifest, arrays)
    module, device = for_shapes(artifact, [x.shape for x in arrays]), jax.devices()[0]
    executable = device.client.compile_and_load(module, [device], get_compile_options(1, 1))
    with jax.enable_x64(True):
        results = executable.execute([jax.device_put(x, device) for x in arrays])
    return bundle.checked_results(manifest, results)


if __name__ == "__main__":
    bundle.main(run)
