"""Layers as plain functions of their parameters, with activations and losses."""

import edgewise.driver  # noqa: F401  (it runs these functions outside a trace)
from edgewise.frontend.numpy.elementwise.clipping import relu, relu6
from edgewise.frontend.numpy.training.probabilities import log_softmax, sigmoid, softmax
from edgewise.nn._attention import attention, init_multi_head_attention, multi_head_attention
from edgewise.nn._convolution import conv, conv_transpose, init_conv
from edgewise.nn._cross_entropy import cross_entropy
from edgewise.nn._linear import dense, embedding, init_dense, init_embedding
from edgewise.nn._losses import (
    binary_cross_entropy,
    huber_loss,
    mean_absolute_error,
    mean_squared_error,
)
from edgewise.nn._normalization import (
    batch_norm,
    dropout,
    init_batch_norm,
    init_layer_norm,
    layer_norm,
)
from edgewise.nn._pooling import avg_pool, max_pool
from edgewise.nn._rectifiers import elu, gelu, leaky_relu, silu, softplus
from edgewise.nn._recurrent import gru, init_gru, init_lstm, lstm

__all__ = [
    "attention", "avg_pool", "batch_norm", "binary_cross_entropy", "conv", "conv_transpose",
    "cross_entropy", "dense", "dropout", "elu", "embedding", "gelu", "gru", "huber_loss",
    "init_batch_norm", "init_conv", "init_dense", "init_embedding", "init_gru", "init_layer_norm",
    "init_lstm", "init_multi_head_attention", "layer_norm", "leaky_relu", "log_softmax", "lstm",
    "max_pool", "mean_absolute_error", "mean_squared_error", "multi_head_attention", "relu",
    "relu6", "sigmoid", "silu", "softmax", "softplus",
]  # fmt: skip
