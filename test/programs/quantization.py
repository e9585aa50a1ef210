"""Quantizers, as people write them in NumPy.

Never change a program to make it pass: fix the compiler.
"""

import numpy as np
from programs.catalog import normal, program


@program(lambda r: (normal(r, 4, 16), normal(r, 16, 5)))
def int8_matmul(x, w):
    def quantize(t, axis):
        scale = np.abs(t).max(axis=axis, keepdims=True) / np.float32(127)
        q = np.rint(t / scale)
        np.clip(q, -127, 127, out=q)
        return q.astype(np.int8), scale

    xq, x_scale = quantize(x, 1)
    wq, w_scale = quantize(w, 0)
    acc = np.matmul(xq.astype(np.int32), wq.astype(np.int32))
    return np.float32(acc) * x_scale * w_scale


FOUR_BIT_LEVELS = np.tan(np.linspace(-1, 1, 16)).astype(np.float32) / np.float32(np.tan(1))


@program(lambda r: (normal(r, 8, 8),))
def four_bit_blocks(weights, block=16):
    blocks = weights.reshape(-1, block)
    absmax = np.max(np.abs(blocks), axis=1)[:, None]
    codes = np.abs((blocks / absmax)[..., None] - FOUR_BIT_LEVELS).argmin(-1).astype(np.uint8)
    packed = (codes[:, ::2] << 4) | codes[:, 1::2]
    unpacked = np.zeros(codes.shape, np.uint8)
    unpacked[:, ::2] = packed >> 4
    unpacked[:, 1::2] = packed & 0x0F
    return packed, (FOUR_BIT_LEVELS[unpacked] * absmax).reshape(weights.shape)


@program(lambda r: (normal(r, 2, 16),))
def pack_four_bits(w, group=8):
    blocks = w.reshape(-1, group)
    low, high = blocks.min(1, keepdims=True), blocks.max(1, keepdims=True)
    scale = np.maximum(high - low, np.finfo(w.dtype).tiny) / 15
    q = np.rint((blocks - low) / scale).astype(np.uint8)
    return q[:, ::2] | (q[:, 1::2] << 4), scale.astype(np.float16).squeeze(-1)
