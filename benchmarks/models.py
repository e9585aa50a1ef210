"""The example models, with random weights of the published shapes."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import edgewise as ew
from benchmarks import model_peers as peers
from benchmarks.harness import Bench, Trial, jax_temporaries, our_temporaries, row, to_numpy

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import gpt2
import resnet

LEVEL_WITH_JAX = {"jax": 0.95}
PROMPT, NEW_TOKENS, HEADS = 32, 32, 12


def agreeing(tolerance: float) -> Callable[[str, Any], None]:
    """A check that each contender's results are the first one's, relative to their largest."""
    first: list[np.ndarray] = []

    def check(name: str, results: Any) -> None:
        found = [np.array(x) for x in to_numpy(results)]
        first.extend([] if first else found)
        for got, expected in zip(found, first, strict=True):
            assert np.abs(got - expected).max() <= tolerance * np.abs(expected).max(), name

    return check


def weight(bench: Bench, *shape: int) -> np.ndarray:
    return bench.normal(*shape) / np.float32(np.sqrt(np.prod(shape[:-1])))


def dense(bench: Bench, inputs: int, outputs: int) -> Any:
    return {"weight": weight(bench, inputs, outputs), "bias": 0.1 * bench.normal(outputs)}


def norm(bench: Bench, size: int) -> Any:
    return {"scale": 1 + 0.1 * bench.normal(size), "bias": 0.1 * bench.normal(size)}


def resnet18(bench: Bench) -> tuple[Any, Any]:
    shapes, inputs = {"conv1": (7, 7, 3, 64)}, 64
    for stage, width in enumerate([64, 128, 256, 512], 1):
        if width != inputs:
            shapes[f"layer{stage}.0.downsample.0"] = 1, 1, inputs, width
        for name in ("0.conv1", "0.conv2", "1.conv1", "1.conv2"):
            shapes[f"layer{stage}.{name}"], inputs = (3, 3, inputs, width), width
    params, state = {"fc": dense(bench, 512, 1000)}, {}
    for name, shape in shapes.items():
        params[name] = {"conv": {"weight": weight(bench, *shape)}, "norm": norm(bench, shape[-1])}
        state[name] = dict(zip(["variance", "mean"], norm(bench, shape[-1]).values(), strict=True))
    return params, state


def torch_layout(bench: Bench, params: Any, state: Any, pixels: np.ndarray) -> Any:
    """PyTorch's order of axes, with the channels last in memory, where it is fastest."""

    def tensor(x: np.ndarray, order: tuple[int, ...] = (3, 2, 0, 1)) -> Any:
        if x.ndim < 4:
            return bench.tensor(x)
        return bench.tensor(x).permute(order).contiguous(memory_format=bench.torch.channels_last)

    return *jax.tree.map(tensor, (params, state)), tensor(pixels, (0, 3, 1, 2))


def inference_trial(bench: Bench, batch: int) -> Trial:
    args = *resnet18(bench), bench.normal(batch, 224, 224, 3)
    ours, theirs = ew.jit(resnet.classify), jax.jit(lambda *args: peers.jax_resnet(*args)[0])
    on_ours, on_jax = bench.ours(args), bench.jax(args)
    contenders = {"edgewise": lambda: [ours(*on_ours)], "jax": lambda: [theirs(*on_jax)]}
    if bench.torch:
        tensors = torch_layout(bench, *args)
        contenders["torch"] = lambda: [peers.torch_resnet(*tensors)]
    return Trial(
        f"ResNet-18, batch {batch}",
        contenders,
        agreeing(1e-4),
        LEVEL_WITH_JAX,
        temporaries=lambda: {
            "edgewise": our_temporaries(ours),
            "jax": jax_temporaries(theirs, *on_jax),
        },
    )


@row("resnet")
def resnet_inference(bench: Bench) -> Iterator[Trial]:
    yield from (inference_trial(bench, batch) for batch in (1, 8))


@row("resnet-training")
def resnet_training(bench: Bench) -> Iterator[Trial]:
    """Each contender gives its loss and a first moment, which shows the deepest gradient."""
    (params, state), pixels = resnet18(bench), bench.normal(8, 128, 128, 3)
    labels = np.arange(8, dtype=np.int32)
    our_adamax, jax_adamax = ew.optim.Adamax(epsilon=1e-8, variant="torch"), optax.adamax(1e-3)

    @ew.jit(donate_argnames=("params", "state", "moments"))
    def ours(params: Any, state: Any, moments: Any, pixels: Any, labels: Any) -> Any:
        def loss(params: Any) -> Any:
            logits, new_state = resnet.resnet(params, state, pixels, training=True)
            return ew.nn.cross_entropy(logits, labels), new_state

        (value, state), gradients = ew.value_and_grad(loss, has_aux=True)(params)
        params, moments = our_adamax.update(params, gradients, moments)
        return value, params, state, moments

    def jax_step(params: Any, state: Any, moments: Any, pixels: Any, labels: Any) -> Any:
        def loss(params: Any) -> Any:
            logits, new_state = peers.jax_resnet(params, state, pixels, training=True)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), new_state

        (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(params)
        updates, moments = jax_adamax.update(gradients, moments)
        return value, optax.apply_updates(params, updates), state, moments

    def stepper(step: Any, held: list[Any], first_moments: Any) -> Callable[[], Any]:
        def run() -> Any:
            value, *held[:3] = step(*held)
            return value, first_moments(held[2])["conv1"]["norm"]["scale"]

        return run

    theirs = jax.jit(jax_step, donate_argnums=(0, 1, 2))
    on_ours, on_jax = (put([params, state, pixels, labels]) for put in (bench.ours, bench.jax))
    on_ours.insert(2, our_adamax.init(on_ours[0]))
    on_jax.insert(2, jax_adamax.init(on_jax[0]))
    contenders = {
        "edgewise": stepper(ours, on_ours, lambda moments: moments.m),
        "jax": stepper(theirs, on_jax, lambda moments: moments[0].mu),
    }
    if bench.torch:
        contenders["torch"] = torch_training(bench, params, state, pixels, labels)
    yield Trial(
        "ResNet-18 training step, batch 8 of 128x128",
        contenders,
        agreeing(2e-2),  # Rounding flips a few relus and maxima, which the gradient feels.
        LEVEL_WITH_JAX,
        temporaries=lambda: {
            "edgewise": our_temporaries(ours),
            "jax": jax_temporaries(theirs, *on_jax),
        },
    )


def torch_training(bench: Bench, params: Any, state: Any, pixels: Any, labels: Any) -> Any:
    params, state, pixels = torch_layout(bench, params, state, pixels)
    adamax = bench.torch.optim.Adamax([x.requires_grad_() for x in jax.tree.leaves(params)], 1e-3)
    labels = bench.tensor(labels).long()

    def run() -> Any:
        adamax.zero_grad()
        logits = peers.torch_resnet(params, state, pixels, training=True)
        loss = bench.torch.nn.functional.cross_entropy(logits, labels)
        loss.backward()
        adamax.step()
        return loss, adamax.state[params["conv1"]["norm"]["scale"]]["exp_avg"]

    return run


def distilgpt2(bench: Bench, width: int = 768) -> Any:
    def block() -> Any:
        return {
            "attention_norm": norm(bench, width),
            "attention_in": dense(bench, width, 3 * width),
            "attention_out": dense(bench, width, width),
            "mlp_norm": norm(bench, width),
            "mlp_in": dense(bench, width, 4 * width),
            "mlp_out": dense(bench, 4 * width, width),
        }

    return {
        "tokens": {"weight": 0.05 * bench.normal(50257, width)},
        "positions": {"weight": bench.normal(1024, width)},
        "blocks": [block() for _ in range(6)],
        "norm": norm(bench, width),
    }


@row("gpt2")
def gpt2_decoding(bench: Bench) -> Iterator[Trial]:
    """Each contender reads every token on the host, as one that prints them would."""
    params, prompt = distilgpt2(bench), bench.rng.integers(50257, size=PROMPT, dtype=np.int32)
    on_ours, on_jax = bench.ours(params), bench.jax(params)
    cache = [(np.zeros((HEADS, PROMPT + NEW_TOKENS, 64), np.float32),) * 2] * 6
    theirs = jax.jit(peers.jax_gpt2_step, donate_argnums=1)

    def with_jax() -> Iterator[int]:
        held, tokens, start, last = bench.jax(cache), jnp.asarray(prompt), 0, PROMPT - 1
        for _ in range(NEW_TOKENS):
            tokens, held = theirs(on_jax, held, tokens, start, last)
            start, last = start + last + 1, 0
            yield tokens.item()

    def with_torch() -> Iterator[int]:
        held, tokens, start = jax.tree.map(bench.tensor, cache), bench.tensor(prompt), 0
        for _ in range(NEW_TOKENS):
            tokens, start = peers.torch_gpt2_step(tensors, held, tokens, start), start + len(tokens)
            yield tokens.item()

    contenders = {
        "edgewise": lambda: [list(gpt2.generate(on_ours, HEADS, prompt.tolist(), NEW_TOKENS))],
        "jax": lambda: [list(with_jax())],
    }
    if bench.torch:
        tensors = jax.tree.map(bench.tensor, params)
        contenders["torch"] = lambda: [list(with_torch())]
    yield Trial(
        f"distilgpt2, {NEW_TOKENS} tokens after a prompt of {PROMPT}",
        contenders,
        agreeing(0),
        LEVEL_WITH_JAX,
        traffic=NEW_TOKENS * sum(x.nbytes for x in jax.tree.leaves(params)),
        temporaries=lambda: {
            "edgewise": our_temporaries(gpt2.step),
            "jax": max(
                jax_temporaries(theirs, on_jax, cache, x, 0, 0) for x in (prompt, prompt[:1])
            ),
        },
    )
