"""Each layer of cases.py in PyTorch, on edgewise's layouts. Each returns a list of tensors."""

import torch
from cases import CLASS_WEIGHTS, MASK, ROWS
from torch.nn import functional


def channels_first(x):
    return x.movedim(-1, 1)


def channels_last(y):
    return [y.movedim(1, -1)]


def of_rank(name, x):
    return getattr(functional, f"{name}{x.ndim - 2}d")


def dense(x, weight, bias):
    return [functional.linear(x, weight.T, bias)]


def embedding(weight):
    return [functional.embedding(torch.tensor(ROWS), weight)]


def conv(x, weight, bias, padding=0, **options):
    x, weight = channels_first(x), weight.movedim((-1, -2), (0, 1))
    if padding == "causal":
        x, padding = functional.pad(x, [options["dilation"] * (weight.shape[-1] - 1), 0]), 0
    return channels_last(of_rank("conv", x)(x, weight, bias, padding=padding, **options))


def conv_transpose(x, weight, bias, groups=1, **options):
    weight = torch.cat(weight.movedim((-2, -1), (0, 1)).chunk(groups, dim=1))
    run = of_rank("conv_transpose", x)
    return channels_last(run(channels_first(x), weight, bias, groups=groups, **options))


def max_pool(x, window, **options):
    return channels_last(of_rank("max_pool", x)(channels_first(x), window, **options))


def avg_pool(x, window, **options):
    run = of_rank("avg_pool", x)
    return channels_last(run(channels_first(x), window, count_include_pad=False, **options))


def batch_norm(x, scale, bias, mean, deviation, epsilon=1e-5, **options):
    state = [mean.detach().clone(), deviation.detach() ** 2]
    y = functional.batch_norm(channels_first(x), *state, scale, bias, eps=epsilon, **options)
    return channels_last(y) + state


def layer_norm(x, scale, bias):
    return [functional.layer_norm(x, scale.shape, scale, bias)]


def _recurrent(module, suffix, args, input_weight, state_weight, bias, state_bias):
    weights = {"weight_ih": input_weight.T, "weight_hh": state_weight.T}
    weights |= {"bias_ih": bias, "bias_hh": state_bias}
    return torch.func.functional_call(module, {k + suffix: w for k, w in weights.items()}, args)


def lstm(x, output, cell, cell_clip=None, reverse=False, **weights):
    sizes = x.shape[-1], cell.shape[-1]
    if cell_clip is None:
        module, state = torch.nn.LSTM(*sizes, batch_first=True), (output[None], cell[None])
        y, (output, cell) = _recurrent(module, "_l0", (x, state), **weights)
        return [y, output[0], cell[0]]
    # PyTorch has no cell clip, so its cell's output gate is recovered and applied again.
    outputs = {}
    for t in sorted(range(x.shape[1]), reverse=reverse):
        output, free = _recurrent(
            torch.nn.LSTMCell(*sizes), "", (x[:, t], (output, cell)), **weights
        )
        cell = free.clamp(-cell_clip, cell_clip)
        output = outputs[t] = output / free.tanh() * cell.tanh()
    return [torch.stack([outputs[t] for t in sorted(outputs)], 1), output, cell]


def gru(x, output, **weights):
    module = torch.nn.GRU(x.shape[-1], output.shape[-1], batch_first=True)
    y, output = _recurrent(module, "_l0", (x, output[None]), **weights)
    return [y, output[0]]


def attention(x, key, value):
    return [functional.scaled_dot_product_attention(x, key, value, torch.tensor(MASK))]


def multi_head_attention(x, context, weights, biases, heads, mask=None, causal=False):
    module = torch.nn.MultiheadAttention(x.shape[-1], heads, batch_first=True)
    params = {
        "in_proj_weight": weights[:3].mT.flatten(0, 1),
        "in_proj_bias": biases[:3].flatten(),
        "out_proj.weight": weights[3].T,
        "out_proj.bias": biases[3],
    }
    seen = torch.ones(x.shape[1], x.shape[1], dtype=bool).tril() if causal else torch.tensor(mask)
    options = {"attn_mask": ~seen}
    return [torch.func.functional_call(module, params, (x, context, context), options)[0]]


def gelu(x, approximate=False):
    return [functional.gelu(x, approximate="tanh" if approximate else "none")]


def silu(x):
    return [functional.silu(x)]


def elu(x, alpha):
    return [functional.elu(x, alpha)]


def leaky_relu(x, slope):
    return [functional.leaky_relu(x, slope)]


def softplus(x):
    return [functional.softplus(x)]


def binary_cross_entropy(x, target):
    return [functional.binary_cross_entropy_with_logits(x, target.cos() ** 2)]


def cross_entropy(x, **options):
    labels, weight = x.sin().argmax(1), torch.tensor(CLASS_WEIGHTS)
    return [functional.cross_entropy(x, labels, weight, ignore_index=1, **options)]


def mean_squared_error(x, target):
    return [functional.mse_loss(x, target)]


def mean_absolute_error(x, target):
    return [functional.l1_loss(x, target)]


def huber_loss(x, target, delta):
    return [functional.huber_loss(x, target, delta=delta)]
