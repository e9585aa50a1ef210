"""Makes an export a TensorFlow function, through XlaCallModule, without edgewise or jax.

python in_tensorflow.py extremes.ewx scores.npy
"""

import bundle
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla


def as_function(manifest, artifact):
    """A `tf.function` for every size, which can be called in a graph or put in a SavedModel."""

    def spec(tensor):
        shape = [dim if isinstance(dim, int) else None for dim in tensor["shape"]]
        return tf.TensorSpec(shape, tensor["dtype"])

    results = list(map(spec, manifest["results"]))
    if manifest["status"]:
        results.append(tf.TensorSpec([3], tf.int64))

    @tf.function(input_signature=list(map(spec, manifest["arguments"])), autograph=False)
    def function(*arguments):
        return xla.call_module(
            arguments,
            version=9,
            module=artifact,
            Tout=[x.dtype for x in results],
            Sout=[x.shape for x in results],
            platforms=["CPU"],
        )

    return function


if __name__ == "__main__":
    bundle.main(lambda manifest, artifact, arrays: as_function(manifest, artifact)(*arrays))
