"""Activations and losses for neural networks."""

from edgewise.nn._probabilities import cross_entropy, log_softmax, sigmoid, softmax

__all__ = ["cross_entropy", "log_softmax", "sigmoid", "softmax"]
