"""The example models in JAX and in PyTorch, as their users would write them, on our parameters."""

from typing import Any

import jax
import jax.numpy as jnp


def _blocks(params: Any) -> list[str]:
    return sorted(name.removesuffix(".conv2") for name in params if name.endswith(".conv2"))


def _stages(params: Any, x: Any, layer: Any, relu: Any) -> Any:
    for block in _blocks(params):
        shrinks = f"{block}.downsample.0" in params
        shortcut = layer(f"{block}.downsample.0", x, 2) if shrinks else x
        x = relu(layer(f"{block}.conv1", x, 2 if shrinks else 1))
        x = relu(layer(f"{block}.conv2", x, 1) + shortcut)
    return x


def jax_resnet(params: Any, state: Any, pixels: Any, training: bool = False) -> Any:
    new_state = {}

    def layer(name: str, x: Any, stride: int) -> Any:
        weight, norm = params[name]["conv"]["weight"], params[name]["norm"]
        x = jax.lax.conv_general_dilated(
            x,
            weight,
            (stride, stride),
            [(len(weight) // 2,) * 2] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            precision="highest",
        )
        mean, variance = state[name]["mean"], state[name]["variance"]
        if training:
            count, old = x.size // x.shape[-1], state[name]
            mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
            new_state[name] = {
                "mean": 0.9 * old["mean"] + 0.1 * mean,
                "variance": 0.9 * old["variance"] + 0.1 * count / (count - 1) * variance,
            }
        return (x - mean) * (jax.lax.rsqrt(variance + 1e-5) * norm["scale"]) + norm["bias"]

    x, padding = jax.nn.relu(layer("conv1", pixels, 2)), [(0, 0), (1, 1), (1, 1), (0, 0)]
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    x = _stages(params, x, layer, jax.nn.relu).mean((1, 2))
    return _jax_dense(params["fc"], x), new_state


def torch_resnet(params: Any, state: Any, pixels: Any, training: bool = False) -> Any:
    """Pixels and convolution weights are in PyTorch's order of axes. Training changes `state`."""
    from torch.nn import functional

    def layer(name: str, x: Any, stride: int) -> Any:
        weight, norm = params[name]["conv"]["weight"], params[name]["norm"]
        x = functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2)
        statistics = state[name]["mean"], state[name]["variance"]
        return functional.batch_norm(x, *statistics, norm["scale"], norm["bias"], training)

    x = functional.max_pool2d(functional.relu(layer("conv1", pixels, 2)), 3, 2, 1)
    x = _stages(params, x, layer, functional.relu).mean((2, 3))
    return x @ params["fc"]["weight"] + params["fc"]["bias"]


def _jax_dense(params: Any, x: Any) -> Any:
    return jnp.matmul(x, params["weight"], precision="highest") + params["bias"]


def jax_gpt2_step(params: Any, cache: Any, tokens: Any, start: Any, last: Any) -> Any:
    def norm(params: Any, x: Any) -> Any:
        factor = jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
        return (x - x.mean(-1, keepdims=True)) * factor * params["scale"] + params["bias"]

    heads, capacity, features = cache[0][0].shape
    positions = start + jnp.arange(len(tokens))
    visible = jnp.arange(capacity) <= positions[:, None]
    x = params["tokens"]["weight"][tokens] + params["positions"]["weight"][positions]
    new_cache = []
    for block, (keys, values) in zip(params["blocks"], cache, strict=True):
        mixed = _jax_dense(block["attention_in"], norm(block["attention_norm"], x))
        query, key, value = mixed.reshape(-1, 3, heads, features).transpose(1, 2, 0, 3)
        keys = jax.lax.dynamic_update_slice_in_dim(keys, key, start, 1)
        values = jax.lax.dynamic_update_slice_in_dim(values, value, start, 1)
        new_cache.append((keys, values))
        scores = jnp.matmul(query * features**-0.5, keys.mT, precision="highest")
        weights = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
        seen = jnp.matmul(weights, values, precision="highest")
        x = x + _jax_dense(block["attention_out"], seen.transpose(1, 0, 2).reshape(x.shape))
        hidden = jax.nn.gelu(_jax_dense(block["mlp_in"], norm(block["mlp_norm"], x)))
        x = x + _jax_dense(block["mlp_out"], hidden)
    x = norm(params["norm"], x[last])
    logits = jnp.matmul(params["tokens"]["weight"], x, precision="highest")
    return logits.argmax(keepdims=True), new_cache


def torch_gpt2_step(params: Any, cache: Any, tokens: Any, start: int) -> Any:
    """Changes `cache`. Several tokens at once must be the first."""
    from torch.nn import functional

    def norm(params: Any, x: Any) -> Any:
        return functional.layer_norm(x, x.shape[-1:], params["scale"], params["bias"])

    def dense(params: Any, x: Any) -> Any:
        return params["bias"].addmm(x, params["weight"])

    (heads, _, features), end = cache[0][0].shape, start + len(tokens)
    x = params["tokens"]["weight"][tokens] + params["positions"]["weight"][start:end]
    for block, (keys, values) in zip(params["blocks"], cache, strict=True):
        mixed = dense(block["attention_in"], norm(block["attention_norm"], x))
        query, key, value = mixed.reshape(-1, 3, heads, features).permute(1, 2, 0, 3)
        keys[:, start:end], values[:, start:end] = key, value
        seen = functional.scaled_dot_product_attention(
            query[None], keys[None, :, :end], values[None, :, :end], is_causal=start == 0
        )
        x = x + dense(block["attention_out"], seen[0].transpose(0, 1).reshape(x.shape))
        hidden = dense(block["mlp_in"], norm(block["mlp_norm"], x))
        x = x + dense(block["mlp_out"], functional.gelu(hidden, approximate="tanh"))
    return (params["tokens"]["weight"] @ norm(params["norm"], x[-1])).argmax()[None]
