"""Each layer of pytorch/cases.py in edgewise. Each returns a list of arrays."""

from pytorch import cases

import edgewise as ew
from edgewise import nn


def embedding(weight):
    return [nn.embedding({"weight": weight}, cases.ROWS)]


def batch_norm(x, scale, bias, mean, deviation, **options):
    state = ew.stop_gradient({"mean": mean, "variance": deviation**2})
    y, state = nn.batch_norm({"scale": scale, "bias": bias}, state, x, **options)
    return [y, state["mean"], state["variance"]]


def lstm(x, output, cell, cell_clip=None, reverse=False, **params):
    y, state = nn.lstm(params, x, (output, cell), cell_clip=cell_clip, reverse=reverse)
    return [y, *state]


def gru(x, output, **params):
    return list(nn.gru(params, x, output))


def attention(x, key, value):
    return [nn.attention(x, key, value, mask=cases.MASK)]


def multi_head_attention(x, context, weights, biases, **options):
    names = enumerate(["query", "key", "value", "output"])
    params = {name: {"weight": weights[i], "bias": biases[i]} for i, name in names}
    return [nn.multi_head_attention(params, x, context, **options)]


def binary_cross_entropy(x, target):
    return [nn.binary_cross_entropy(x, ew.cos(target) ** 2)]


def outputs(case, inputs):
    if special := globals().get(case.layer):
        return special(**inputs, **case.options)
    params = {name: x for name, x in inputs.items() if name in ("weight", "scale", "bias")}
    arrays = [inputs[name] for name in case.shapes if name not in params]
    return [getattr(nn, case.layer)(*[params] * bool(params), *arrays, **case.options)]


def probed(y):
    """The sum that pytorch/record.py differentiates, for sizes that may be named."""
    return ew.sum(y * ew.cos(ew.arange(y.size).astype(y.dtype)).reshape(y.shape))


def outputs_and_gradients(case, inputs):
    """By the names under which they are recorded."""

    def total(inputs):
        results = outputs(case, inputs)
        return sum(map(probed, results)), results

    gradients, results = ew.grad(total, has_aux=True)(inputs)
    return {**{str(i): y for i, y in enumerate(results)}, **gradients}
