"""Flax models: the forward pass and a training step of each."""

import flax.linen as nn
import jax
import numpy as np
import optax
from imported.corpus_case import arrays, close, smooth


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(4, (3, 3), use_bias=False)(x)
        x = nn.relu(nn.BatchNorm(use_running_average=False)(x))
        x = nn.max_pool(x, (3, 3), (2, 2), "SAME")
        x = nn.Conv(6, (2, 2), feature_group_count=2)(x)
        x = nn.avg_pool(nn.silu(x), (2, 2), (2, 2))
        return nn.Dense(5)(x.reshape(len(x), -1))


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(11, 8)(tokens)
        x += nn.MultiHeadAttention(2)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
        hidden = nn.gelu(nn.Dense(16)(nn.RMSNorm()(x)))
        x += nn.Dense(8)(nn.Dropout(0.2, deterministic=False)(hidden, rng=jax.random.key(0)))
        return nn.Dense(5)(x.mean(1))


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, x):
        both_ways = nn.Bidirectional(nn.RNN(nn.LSTMCell(4)), nn.RNN(nn.GRUCell(3)))
        return nn.Dense(5)(both_ways(x, seq_lengths=np.array([5, 2, 4])).mean(1))


def model_cases(name, model, batch):
    optimizer = optax.sgd(0.5, momentum=0.9)

    def inputs(rng):
        x, labels = arrays(rng, f"{batch} i32[3]:0..4")
        shapes = jax.eval_shape(model.init, jax.random.key(0), x)
        return (
            jax.tree.map(lambda s: rng.uniform(-0.5, 0.5, s.shape).astype(s.dtype), shapes),
            x,
            labels,
        )

    def forward(variables, x, _):
        return model.apply(variables, x, mutable=["batch_stats"])

    def step(variables, x, labels):
        def loss(parameters):
            logits, statistics = forward({**variables, "params": parameters}, x, labels)
            return optax.softmax_cross_entropy_with_integer_labels(
                logits, labels
            ).mean(), statistics

        parameters = variables["params"]
        results, gradients = jax.value_and_grad(loss, has_aux=True)(parameters)
        updates, state = optimizer.update(gradients, optimizer.init(parameters))
        return results, optax.apply_updates(parameters, updates), state

    return smooth(f"flax_{name}", forward, inputs), close(f"flax_{name}_step", step, inputs)


CASES = [
    *model_cases("convolutional", Convolutional(), "f32[3,8,8,2]"),
    *model_cases("transformer", Transformer(), "i32[3,6]:0..10"),
    *model_cases("recurrent", Recurrent(), "f32[3,5,2]"),
]
