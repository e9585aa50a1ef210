"""The functions of TensorFlow's `tf.math`, with its names and signatures and edgewise's rules."""

import lazy_loader

import edgewise.driver  # noqa: F401  (it runs these functions outside a trace)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
