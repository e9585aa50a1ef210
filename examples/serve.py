"""Serves a search by meaning to several threads, in batches of every size and length."""

import argparse
import itertools
import logging
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import checkpoints
import minilm
import numpy as np
from checkpoints import Unusable

import edgewise as ew

SENTENCES = Path(__file__).with_name("sentences.txt")
AXES = {"tokens": (0, 1), "mask": (0, 1)}

Batch = tuple[np.ndarray, np.ndarray]
"""Tokens [texts, length], and their mask."""


def nearest(queries: np.ndarray, table: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    scores = queries @ table.T
    rows = np.argsort(-scores, axis=1)[:, :k]
    return rows, np.take_along_axis(scores, rows, axis=1)


class Service:
    """Once it has an index, any number of threads may search it, and none waits for a compile."""

    def __init__(self, params: minilm.Tree, heads: int, batch: int, length: int, k: int) -> None:
        """Compiles the model for up to `batch` texts of up to `length` tokens."""
        if length > len(params["positions"]):
            raise Unusable(f"the model takes at most {len(params['positions'])} tokens")
        self._params, self._heads, self._batch, self._length = params, heads, batch, length
        self._k = k
        self._encode = ew.jit(minilm.encode, static_argnames="heads", dynamic=AXES)
        self._nearest = ew.jit(nearest, static_argnames="k", dynamic={"queries": 0})
        tokens, mask = (ew.Spec((batch, length), dtype) for dtype in ("int64", "bool"))
        self._encode.precompile(params, tokens, mask, heads)

    def embed(self, tokens: np.ndarray, mask: np.ndarray) -> ew.Array:
        if len(tokens) > self._batch or tokens.shape[1] > self._length:
            raise Unusable(f"a request may have {self._batch} texts of {self._length} tokens")
        return self._encode(self._params, tokens, mask, self._heads)

    def index(self, batches: Iterable[Batch]) -> None:
        """Embeds the texts that are to be found, and compiles the search for so many."""
        table = ew.asarray(np.concatenate([np.asarray(self.embed(*x)) for x in batches]))
        self._nearest.precompile(ew.Spec((self._batch, table.shape[1]), "float32"), table, self._k)
        self._table = table

    def search(self, tokens: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each text, the numbers of the k closest in the index, and their cosines."""
        rows, cosines = self._nearest(self.embed(tokens, mask), self._table, self._k)
        return np.asarray(rows), np.asarray(cosines)


@contextmanager
def logged_compiles() -> Iterator[list[str]]:
    """Gathers the message that edgewise logs for each compile."""
    messages: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.getMessage().startswith("compiled "):
                messages.append(record.getMessage())

    logger, handler = logging.getLogger("edgewise"), Collector()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def serve(service: Service, requests: Iterable[Batch], threads: int) -> list[tuple[Any, float]]:
    """Each request's answer, and the seconds from when a thread took it up."""

    def answer(request: Batch) -> tuple[Any, float]:
        start = time.perf_counter()
        return service.search(*request), time.perf_counter() - start

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(answer, requests))


def traffic(tokenizer: Any, sentences: Sequence[str], batch: int, length: int) -> list[Batch]:
    """A request of each shape, in a random order. The shortest has only the two marks."""
    rng, requests = random.Random(0), []
    for size, limit in itertools.product(range(1, batch + 1), range(2, length + 1)):
        longest = " ".join(rng.choices(sentences, k=limit))
        texts = [longest, *rng.choices(sentences, k=size - 1)]
        requests.append(minilm.tokenize(tokenizer, texts, limit))
    rng.shuffle(requests)
    return requests


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="Why did my loaf come out flat?")
    parser.add_argument(
        "--weights", default=minilm.WEIGHTS, help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--sentences", type=Path, default=SENTENCES, help="one on each line")
    parser.add_argument("--batch", type=int, default=8, help="the most texts in a request")
    parser.add_argument("--length", type=int, default=32, help="the most tokens of a text")
    parser.add_argument("--top-k", type=int, default=3, help="sentences found for each text")
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=2, help="requests of each shape")
    args = parser.parse_args(argv)
    if min(args.batch, args.top_k, args.threads, args.rounds, args.length - 1) < 1:
        raise Unusable("--length must be 2 or more, and the other numbers 1 or more")
    lines = args.sentences.read_text("utf-8", errors="replace").splitlines()
    if not (sentences := [line for line in lines if line.strip()]):
        raise Unusable(f"{args.sentences} has no sentences; write one on each line")

    heads = checkpoints.config(args.weights)["num_attention_heads"]
    params = minilm.from_checkpoint(checkpoints.tensors(args.weights))
    tokenizer, start = minilm.read_tokenizer(args.weights), time.perf_counter()
    print(f"Warming up for {args.batch} texts of {args.length} tokens", flush=True)
    with logged_compiles() as compiles:
        service = Service(params, heads, args.batch, args.length, args.top_k)
        parts = (sentences[i : i + args.batch] for i in range(0, len(sentences), args.batch))
        service.index(minilm.tokenize(tokenizer, part, args.length) for part in parts)
    seconds = time.perf_counter() - start
    print(f"{len(compiles)} compiles and an index of {len(sentences)} sentences: {seconds:.1f} s")

    requests = traffic(tokenizer, sentences, args.batch, args.length) * args.rounds
    with logged_compiles() as compiles:
        rows, cosines = service.search(*minilm.tokenize(tokenizer, [args.query], args.length))
        print(f"\n{args.query}")
        for row, cosine in zip(rows[0], cosines[0], strict=True):
            print(f"{cosine:6.2f}  {sentences[row]}", flush=True)
        latencies = [seconds for _, seconds in serve(service, requests, args.threads)]
    shapes = {tokens.shape for tokens, _ in requests}
    median, tail = np.percentile(latencies, [50, 99]) * 1e3
    print(f"\n{len(requests)} requests of {len(shapes)} shapes on {args.threads} threads")
    print(f"latency: median {median:.1f} ms, 99th percentile {tail:.1f} ms")
    print(f"compiles after the warm-up: {len(compiles)}")


if __name__ == "__main__":
    checkpoints.run(main)
