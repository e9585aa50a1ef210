"""Continues a text with GPT-2."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import checkpoints
import numpy as np
from checkpoints import Unusable

import edgewise as ew
from edgewise import nn

WEIGHTS = "distilbert/distilgpt2"
BUCKET = 32
"""Prompts and caches are padded to a multiple of this, so that many lengths share a program."""

Tree = dict[str, Any]
Cache = list[tuple[ew.Array, ew.Array]]
"""Each block's keys and values, as [heads, capacity, features]."""


def from_checkpoint(tensors: Mapping[str, np.ndarray]) -> Tree:
    """The parameters, from tensors under the names that transformers gives them."""
    tensors = checkpoints.Entries({k.removeprefix("transformer."): x for k, x in tensors.items()})

    def layer(name: str, weight: str = "weight") -> Tree:
        return {weight: tensors[f"{name}.weight"], "bias": tensors[f"{name}.bias"]}

    def block(name: str) -> Tree:
        return {
            "attention_norm": layer(f"{name}.ln_1", "scale"),
            "attention_in": layer(f"{name}.attn.c_attn"),
            "attention_out": layer(f"{name}.attn.c_proj"),
            "mlp_norm": layer(f"{name}.ln_2", "scale"),
            "mlp_in": layer(f"{name}.mlp.c_fc"),
            "mlp_out": layer(f"{name}.mlp.c_proj"),
        }

    depth = sum(name.endswith(".ln_1.weight") for name in tensors)
    params = {
        "tokens": {"weight": tensors["wte.weight"]},
        "positions": {"weight": tensors["wpe.weight"]},
        "norm": layer("ln_f", "scale"),
    }
    blocks = [checkpoints.on_device(block(f"h.{i}")) for i in range(depth)]
    return {**checkpoints.on_device(params), "blocks": blocks}


def empty_cache(params: Tree, heads: int, capacity: int) -> Cache:
    shape = heads, capacity, params["tokens"]["weight"].shape[1] // heads
    return [(ew.zeros(shape, "float32"), ew.zeros(shape, "float32")) for _ in params["blocks"]]


def next_logits(
    params: Tree, cache: Cache, tokens: ew.Array, start: int, last: int
) -> tuple[ew.Array, Cache]:
    """Enters `tokens` into the cache from position `start` on. Scores what follows tokens[last]."""
    heads, capacity, features = cache[0][0].shape
    positions = start + ew.arange(len(tokens))
    visible = ew.arange(capacity) <= positions[:, None]
    x = nn.embedding(params["tokens"], tokens) + nn.embedding(params["positions"], positions)
    new_cache = []
    for block, (keys, values) in zip(params["blocks"], cache, strict=True):
        mixed = nn.dense(block["attention_in"], nn.layer_norm(block["attention_norm"], x))
        query, key, value = mixed.reshape(-1, 3, heads, features).transpose(1, 2, 0, 3)
        keys, values = keys.at[:, positions].set(key), values.at[:, positions].set(value)
        new_cache.append((keys, values))
        seen = nn.attention(query, keys, values, mask=visible)
        x = x + nn.dense(block["attention_out"], seen.transpose(1, 0, 2).reshape(x.shape))
        hidden = nn.dense(block["mlp_in"], nn.layer_norm(block["mlp_norm"], x))
        x = x + nn.dense(block["mlp_out"], nn.gelu(hidden, approximate=True))
    return params["tokens"]["weight"] @ nn.layer_norm(params["norm"], x[last]), new_cache


@ew.jit(static_argnames="top_k", donate_argnames="cache")
def step(
    params: Tree,
    cache: Cache,
    tokens: ew.Array,
    start: int,
    last: int,
    key: ew.Array,
    temperature: float,
    top_k: int | None,
    top_p: float | None = None,
    min_p: float | None = None,
) -> tuple[ew.Array, Cache]:
    """The next token, as an array of one. Positions are traced, so one program serves them all."""
    logits, cache = next_logits(params, cache, tokens, start, last)
    if top_k == 1:
        return ew.argmax(logits, keepdims=True), cache
    key = ew.random.fold_in(key, start + last)
    token = ew.random.categorical(
        key, logits, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    return token[None], cache


def generate(
    params: Tree,
    heads: int,
    prompt: Sequence[int],
    count: int,
    *,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    seed: int = 0,
) -> Iterator[int]:
    """`count` tokens, each drawn from those that pass the filters. Without one, it is greedy."""
    limit, vocabulary = (len(params[name]["weight"]) for name in ("positions", "tokens"))
    if not prompt or count < 0 or len(prompt) + count > limit:
        raise Unusable(
            f"cannot add {count} tokens to a prompt of {len(prompt)}: "
            f"the prompt needs at least one, and the model takes {limit} in all"
        )
    if top_k is not None and not 1 <= top_k <= vocabulary:
        raise Unusable(f"top-k must be from 1 to {vocabulary}")
    if not temperature >= 0:
        raise Unusable("the temperature must be 0 or more")
    if top_k is None and top_p is None and min_p is None:
        top_k = 1

    def padded(length: int) -> int:
        return min(length + -length % BUCKET, limit)

    cache, key = empty_cache(params, heads, padded(len(prompt) + count)), ew.random.key(seed)
    # The padding's entries in the cache are overwritten before any token sees them.
    tokens = np.pad(np.array(prompt, np.int64), (0, padded(len(prompt)) - len(prompt)))
    start, last, settings = 0, len(prompt) - 1, (float(temperature), top_k, top_p, min_p)
    for _ in range(count):
        tokens, cache = step(params, cache, tokens, start, last, key, *settings)
        start, last = start + last + 1, 0
        yield tokens.item()


def main(argv: list[str] | None = None) -> None:
    from tokenizers.decoders import DecodeStream

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="A compiler is a program that")
    parser.add_argument("--weights", default=WEIGHTS, help="a name on Hugging Face, or a folder")
    parser.add_argument("--tokens", type=int, default=32, help="how many to add, at most")
    parser.add_argument("--top-k", type=int, help="sample from so many; greedy without a filter")
    parser.add_argument("--top-p", type=float, help="sample from this share of the probability")
    parser.add_argument("--min-p", type=float, help="sample down to this share of the best's odds")
    parser.add_argument("--temperature", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)

    config, tokenizer = checkpoints.config(args.weights), checkpoints.tokenizer(args.weights)
    params = from_checkpoint(checkpoints.tensors(args.weights))
    prompt = tokenizer.encode(args.prompt).ids
    options = {x: getattr(args, x) for x in ("temperature", "top_k", "top_p", "min_p", "seed")}
    # One character can take several tokens, so the stream holds back what is incomplete.
    stream, pending = DecodeStream(skip_special_tokens=True), args.prompt
    for token in generate(params, config["n_head"], prompt, args.tokens, **options):
        if token == config.get("eos_token_id"):
            break
        print(pending + (stream.step(tokenizer, token) or ""), end="", flush=True)
        pending = ""
    print(pending)


if __name__ == "__main__":
    checkpoints.run(main)
