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
        outputs = xla.call_module(
            list(map(within_32_bits, arguments)),
            version=9,
            module=artifact,
            Tout=[x.dtype for x in results],
            Sout=[x.shape for x in results],
            platforms=["CPU"],
        )
        return asserted(manifest["status"], outputs) if manifest["status"] else outputs

    return function


def within_32_bits(x):
    """StableHLO reads a named size in 32 bits, so a larger one would wrap."""
    sizes = tf.shape(x, tf.int64)
    fits = tf.reduce_all([sizes[axis] < 2**31 for axis, dim in enumerate(x.shape) if dim is None])
    with tf.control_dependencies([tf.debugging.Assert(fits, ["a named size would wrap", sizes])]):
        return tf.identity(x)


def asserted(status, outputs):
    """The results without the status. A run-time check that failed raises, in a SavedModel too."""
    *results, (code, a, b) = *outputs[:-1], tf.unstack(outputs[-1])
    messages = ["", *(f"{check['location']}: {check['message']}" for check in status["checks"])]
    message = tf.gather(messages, code)
    for field, number in ((r"\{0\}", a), (r"\{1\}", b)):
        message = tf.strings.regex_replace(message, field, tf.strings.as_string(number))
    with tf.control_dependencies([tf.debugging.Assert(code == 0, [message])]):
        return list(map(tf.identity, results))


def run(manifest, artifact, arrays):
    bundle.check_arguments(manifest, arrays)
    return as_function(manifest, artifact)(*arrays)


if __name__ == "__main__":
    bundle.main(run)
