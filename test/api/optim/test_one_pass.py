"""No option costs a donated step a copy, or a second pass over a parameter."""

import re

import numpy as np
import pytest

import edgewise as ew
from edgewise.optim import SGD, Adam, Adamax, CosineDecay

SHAPE = (256, 192)
OPTIONS = {
    "groups": {
        "learning_rate": {"a": 0.1, "b": CosineDecay(1, 5), "frozen": None},
        "weight_decay": {"a": 0.1, "b": 0, "frozen": 0},
    },
    "skip": {"skip_non_finite": True},
    "accumulate": {"accumulate": 3},
    "all": {"accumulate": 3, "loss_scale": "dynamic", "clipvalue": 1, "constraint": ew.relu},
}


def stepped(kind, options, dtype, target, grads=None):
    """The HLO of a step that has kept each array where it was, and its scratch bytes."""
    momentum = {"momentum": 0.9} if kind is SGD else {}
    optimizer = kind(**options, **momentum, frozen={"a": False, "b": False, "frozen": True})
    params = {name: ew.ones(SHAPE, dtype, device="cpu") for name in ("a", "b", "frozen")}
    grads = grads or {"a": params["a"] / 2, "b": params["b"] / 4, "frozen": None}
    step = ew.jit(
        optimizer.update,
        backend="xla",
        target=target,
        device="cpu",
        donate_argnames=("params", "state"),
    )

    def addresses(*trees):
        arrays = (x for x in ew.tree.leaves(trees) if x.ndim)
        return [x._buffer.unsafe_buffer_pointer() for x in arrays]

    state = optimizer.init(params)
    assert addresses(params, state) == addresses(*step(params, grads, state))
    (runner,) = step._executables.runners()
    executable = runner.built.executable
    return executable.hlo(), executable.loaded.get_compiled_memory_stats().temp_size_in_bytes


def writes(hlo):
    """The op and the operands of each instruction that gives an array of a parameter's shape."""
    lines = re.findall(r"= (.*?) ([a-z-]+)\((%.*?)\)", hlo[hlo.index("ENTRY") :])
    large = ((op, operands) for type, op, operands in lines if "[{},{}]".format(*SHAPE) in type)
    return [(op, xs) for op, xs in large if op not in ("get-tuple-element", "tuple", "bitcast")]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("kind", [Adamax, Adam, SGD])
@pytest.mark.share(1)
def test_each_parameter_is_in_one_kernel(kind, option, dtype):
    hlo, scratch = stepped(kind, OPTIONS[option], dtype, "native")
    # Parameters share a kernel unless their formulas differ, as with and without decay.
    assert [op for op, _ in writes(hlo)] == ["custom-call"] * (2 if option == "groups" else 1)
    assert scratch < np.prod(SHAPE) / 4
    entry = hlo[hlo.index("ENTRY") :]
    for gradient in ("%Arg_3", "%Arg_4"):
        assert len(re.findall(rf"\(.*{gradient}\.", entry)) == (
            2 if option in ("skip", "all") else 1
        )


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("kind", [Adamax, Adam, SGD])
@pytest.mark.share(1)
def test_without_kernels_each_array_is_one_fusion(kind, option, dtype):
    """In half precision, XLA also stores the unrounded value, with or without these options."""
    hlo, _ = stepped(kind, OPTIONS[option], dtype, "cpu")
    arrays = (
        (2 if kind is SGD else 3) + ("accumulate" in OPTIONS[option]) + 2 * (dtype == "float16")
    )
    assert {op for op, _ in writes(hlo)} == {"fusion"} and len(writes(hlo)) <= 2 * arrays


@pytest.mark.parametrize("target", ["native", "cpu"])
@pytest.mark.share(1)
def test_a_sparse_step_that_may_be_skipped_costs_its_rows(target):
    rows = ew.IndexedSlices(np.ones((4, SHAPE[1]), np.float32), np.array([1, 5, 1, -1]))
    grads = {"a": rows, "b": rows, "frozen": None}
    hlo, scratch = stepped(Adamax, {"loss_scale": "dynamic"}, "float32", target, grads)
    assert scratch < np.prod(SHAPE) and "copy" not in dict(writes(hlo))
    assert not re.search(r"\[{},{}\]\S* select\(".format(*SHAPE), hlo)
