"""Each layer of pytorch/cases.py in edgewise. Each returns a list of arrays."""

from pytorch import cases

import edgewise as ew
from edgewise import nn

ONE_OF_EACH = list(
    {
        (case.layer, case.options.get("training")): name for name, case in cases.CASES.items()
    }.values()
)
SLIDING = ("conv", "conv_transpose", "max_pool", "avg_pool")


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


def cross_entropy(x, **options):
    labels, weight = ew.sin(x).argmax(1), cases.CLASS_WEIGHTS
    return [nn.cross_entropy(x, labels, axis=1, weight=weight, ignore_index=1, **options)]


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


def declared(name, inputs, named):
    """What to trace on. "batch" names the first axis of the data, and "positions" the next too."""
    prefix, specs = name.replace(" ", "_"), dict(inputs)
    for key in {"x", "key", "value", "context", "output", "cell", "target"} & inputs.keys():
        shape = (
            [f"batch{inputs[key].shape[0]}", *inputs[key].shape[1:]] if named else inputs[key].shape
        )
        if (
            named == "positions"
            and key == "x"
            and cases.CASES[name].layer in (*SLIDING, "lstm", "gru")
        ):
            shape[1:-1] = [f"{prefix}_{axis}" for axis in range(len(shape) - 2)]
        specs[key] = ew.Spec(shape, inputs[key].dtype)
    return specs


def check_on_every_backend(fn, *specs, inputs):
    report = ew.testing.check(fn, *specs, inputs=[inputs])
    for backend in ("xla", "iree", "stablehlo"):
        assert any(row.backend.startswith(backend) for row in report.rows), str(report)
    assert all(row.agree and not row.not_run for row in report.rows), str(report)


def check_cases(names, run, named):
    """Puts `run(case, inputs)` for these cases through ew.testing.check, as one program."""
    inputs = {name: cases.CASES[name].inputs("float32") for name in names}
    check_on_every_backend(
        lambda inputs: {name: run(cases.CASES[name], inputs[name]) for name in names},
        {name: declared(name, inputs[name], named) for name in names},
        inputs=(inputs,),
    )
