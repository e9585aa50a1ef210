"""Whole jobs: drawing a language model's next token, and exact search by inner product."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np

import edgewise as ew
from benchmarks.checks import picking_from, within
from benchmarks.harness import Bench, Check, Trial, our_temporaries, row, to_numpy
from benchmarks.rows_numpy import best_in_order, jitted_trial, to_int8
from benchmarks.rows_selection import describe

# Sampling


def numpy_sampler(
    rng: np.random.Generator,
    logits: np.ndarray,
    top_p: float,
    temperature: float = 1,
    top_k: int | None = None,
) -> np.ndarray:
    """Sorts values only, which is several times faster than an argsort, to find the cutoff."""
    logits, rows = logits.astype(np.float32, copy=False), np.arange(len(logits))
    if top_k:
        tokens = np.argpartition(logits, -top_k, axis=1)[:, -top_k:]
        logits = np.take_along_axis(logits, tokens, axis=1)
    weights = np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)
    ranked = np.sort(weights, axis=1)[:, ::-1]
    mass = np.cumsum(ranked, axis=1)
    cutoff = ranked[rows, (mass >= top_p * mass[:, -1:]).argmax(axis=1)]
    mass = np.cumsum(weights * (weights >= cutoff[:, None]), axis=1)
    drawn = (mass > rng.random((len(rows), 1), np.float32) * mass[:, -1:]).argmax(axis=1)
    return tokens[rows, drawn] if top_k else drawn


def torch_sampler(
    torch: Any, logits: Any, top_p: float, temperature: float = 1, top_k: int | None = None
) -> Any:
    """Draws by a search of the running sum, which is faster than `multinomial`."""
    ranked, tokens = logits.topk(top_k) if top_k else logits.sort(descending=True)
    mass = (ranked.float() / temperature).softmax(1).cumsum(1)
    kept = mass.gather(1, torch.searchsorted(mass, top_p * mass[:, -1:]))
    return tokens.gather(1, torch.searchsorted(mass, torch.rand_like(kept) * kept))[:, 0]


def is_allowed(
    logits: np.ndarray, top_p: float, temperature: float = 1, top_k: int | None = None
) -> Check:
    """A token that ties with an allowed one is allowed."""
    scores = logits.astype(np.float64) / temperature
    least = np.sort(scores)[:, -top_k, None] if top_k else -np.inf
    weights = np.exp(scores) * (scores >= least)

    def check(name: str, tokens: Any) -> None:
        drawn = np.take_along_axis(scores, to_numpy(tokens)[:, None], axis=1)
        assert (drawn >= least).all(), f"{name} draws beyond the top k"
        ahead = (weights * (scores > drawn)).sum(axis=1) / weights.sum(axis=1)
        assert (ahead < top_p + 1e-4).all(), f"{name} draws beyond the top p"

    return check


def sampler_trial(bench: Bench, logits: np.ndarray, aim: float, **filters: Any) -> Trial:
    """Each library has the logits in its own array, where its model would have left them."""

    def draw(key: Any, logits: Any) -> Any:
        return ew.random.categorical(key, logits, **filters)

    ours = {name: ew.jit(draw, target=target) for name, target in bench.targets.items()}
    args = bench.ours([ew.random.key(0), logits])
    contenders = {name: functools.partial(fn, *args) for name, fn in ours.items()}
    contenders["numpy"] = functools.partial(numpy_sampler, bench.rng, logits, **filters)
    if bench.torch:
        tensor = bench.tensor(logits)
        contenders["torch"] = functools.partial(torch_sampler, bench.torch, tensor, **filters)
    settings = ", ".join(f"{name}={value}" for name, value in filters.items())
    return Trial(
        f"categorical {describe(logits)}, {settings}",
        contenders,
        is_allowed(logits, **filters),
        {"numpy": aim, "torch": aim},
        logits.nbytes,
        lambda: {"edgewise": our_temporaries(ours["edgewise"])},
    )


@row("34")
def sampler(bench: Bench) -> Iterator[Trial]:
    for rows in (1, 32):
        for dtype in (np.float32, ml_dtypes.bfloat16):
            # At this spread, a few thousand tokens hold nine tenths of the mass.
            logits = (3 * bench.normal(rows, 131072)).astype(dtype)
            yield sampler_trial(bench, logits, 5, temperature=0.8, top_k=50, top_p=0.9)
            yield sampler_trial(bench, logits, 3, top_p=0.9)


# Search


def search_trial(
    bench: Bench,
    scores: Callable[..., Any],
    torch_scores: Callable[..., Any],
    args: tuple[np.ndarray, ...],
    index: Any,
    aim: float,
    index_error: float = 1e-5,
) -> Trial:
    """The first argument holds the queries. The aim is against FAISS's index, if there is one."""

    def search(*args: Any) -> Any:
        return np.argsort(-scores(*args), axis=1)[:, :10]

    exact = scores(*args)
    best = best_in_order(exact, 10)

    def check(name: str, found: Any) -> None:
        tolerance = index_error if name == "faiss" else 1e-5
        picking_from(exact, within(tolerance))(best)(name, found)

    label = "top 10 by inner product, {} in {}"
    trial = jitted_trial(bench, label, search, args, check=check, targets={"faiss": aim})
    trial.contenders["numpy"] = lambda: best_in_order(scores(*args), 10)
    if bench.torch:
        tensors = list(map(bench.tensor, args))
        trial.contenders["torch"] = lambda: torch_scores(*tensors).topk(10).indices
    if index:
        trial.contenders["faiss"] = lambda: index.search(args[0], 10)[1]
    if len(args[0]) > 1:
        trial.most_samples = 5
    return trial


@row("35")
def search_floats(bench: Bench) -> Iterator[Trial]:
    def scores(q: Any, table: Any) -> Any:
        return q @ table.T

    table, index = bench.normal(200_000, 384), None
    if faiss := bench.faiss:
        index = faiss.IndexFlatIP(384)
        index.add(table)
    for queries in (1, 500):
        yield search_trial(bench, scores, scores, (bench.normal(queries, 384), table), index, 1.2)


@row("36")
def search_int8(bench: Bench) -> Iterator[Trial]:
    def scores(q: Any, codes: Any, scales: Any) -> Any:
        return (q @ codes.astype(np.float32).T) * scales

    def torch_scores(q: Any, codes: Any, scales: Any) -> Any:
        return (q @ codes.float().T) * scales

    (codes, scales), index = to_int8(bench.normal(200_000, 384)), None
    if faiss := bench.faiss:
        kind = faiss.ScalarQuantizer.QT_8bit
        index = faiss.IndexScalarQuantizer(384, kind, faiss.METRIC_INNER_PRODUCT)
        index.train(codes * scales)
        index.add(codes * scales)
    for queries in (1, 500):
        args = bench.normal(queries, 384), codes, scales.ravel()
        # FAISS quantizes the table again, by columns, and so ranks near ties otherwise.
        yield search_trial(bench, scores, torch_scores, args, index, 1, index_error=0.02)
