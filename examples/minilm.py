"""A sentence encoder: BERT's layers, then the mean of a text's tokens as a unit vector."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import checkpoints
import numpy as np

from edgewise import nn

WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"

Tree = dict[str, Any]


def from_checkpoint(tensors: Mapping[str, np.ndarray]) -> Tree:
    """The parameters, from tensors under the names that transformers gives them."""
    tensors = checkpoints.Entries(tensors)

    def layer(name: str) -> Tree:
        return {"weight": tensors[f"{name}.weight"].T.copy(), "bias": tensors[f"{name}.bias"]}

    def block(name: str) -> Tree:
        return {
            **{x: layer(f"{name}.attention.self.{x}") for x in ("query", "key", "value")},
            "attention_out": layer(f"{name}.attention.output.dense"),
            "attention_norm": layer(f"{name}.attention.output.LayerNorm"),
            "mlp_in": layer(f"{name}.intermediate.dense"),
            "mlp_out": layer(f"{name}.output.dense"),
            "mlp_norm": layer(f"{name}.output.LayerNorm"),
        }

    depth = sum(name.endswith(".query.weight") for name in tensors)
    params = {
        "tokens": tensors["embeddings.word_embeddings.weight"],
        "segment": tensors["embeddings.token_type_embeddings.weight"][0],
        "positions": tensors["embeddings.position_embeddings.weight"],
        "norm": layer("embeddings.LayerNorm"),
    }
    blocks = [checkpoints.on_device(block(f"encoder.layer.{i}")) for i in range(depth)]
    return {**checkpoints.on_device(params), "blocks": blocks}


def dense(layer: Tree, x: np.ndarray) -> np.ndarray:
    return x @ layer["weight"] + layer["bias"]


def layer_norm(layer: Tree, x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=-1, keepdims=True)
    return (
        centred / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-12) * layer["weight"] + layer["bias"]
    )


def attention(block: Tree, x: np.ndarray, mask: np.ndarray, heads: int) -> np.ndarray:
    batch, length, width = x.shape
    query, key, value = (
        dense(block[name], x).reshape(batch, length, heads, -1).transpose(0, 2, 1, 3)
        for name in ("query", "key", "value")
    )
    scores = query @ key.swapaxes(-1, -2) / math.sqrt(width // heads)
    scores = np.where(mask[:, None, None, :], scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    seen = weights / weights.sum(axis=-1, keepdims=True) @ value
    return dense(block["attention_out"], seen.transpose(0, 2, 1, 3).reshape(x.shape))


def encode(params: Tree, tokens: np.ndarray, mask: np.ndarray, heads: int) -> np.ndarray:
    """A vector for each row of `tokens` [batch, length]. `mask` is False past a text's end."""
    x = params["tokens"][tokens] + params["segment"] + params["positions"][: tokens.shape[1]]
    x = layer_norm(params["norm"], x)
    for block in params["blocks"]:
        x = layer_norm(block["attention_norm"], x + attention(block, x, mask, heads))
        hidden = nn.gelu(dense(block["mlp_in"], x))
        x = layer_norm(block["mlp_norm"], x + dense(block["mlp_out"], hidden))
    total = (x * mask[..., None]).sum(axis=1)  # It points where the mean does.
    return total / np.linalg.norm(total, axis=1, keepdims=True)


def read_tokenizer(source: str) -> Any:
    tokenizer = checkpoints.tokenizer(source)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def tokenize(tokenizer: Any, texts: Sequence[str], limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Tokens and their mask, as long as the longest text. One over `limit` keeps its end mark."""
    rows = [x.ids[:-1][: limit - 1] + x.ids[-1:] for x in tokenizer.encode_batch(texts)]
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.zeros(mask.shape, np.int64)
    tokens[mask] = np.concatenate(rows)
    return tokens, mask
