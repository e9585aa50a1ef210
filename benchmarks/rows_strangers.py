"""Everyday functions from many fields that rank, clip, bin or search, in their users' spellings.

They were written without regard to what edgewise does well. Each aims to be level with NumPy.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.checks import Comparison, equals, picking_from, within
from benchmarks.harness import Bench, Trial, row
from benchmarks.rows_numpy import as_written

# Finance


def expected_shortfall(pnl: Any) -> Any:
    worst = np.sort(pnl, axis=0)[: len(pnl) // 40]
    return -worst.mean(axis=0)


def max_drawdown(returns: Any) -> Any:
    wealth = np.cumprod(1 + returns, axis=0)
    return (1 - wealth / np.maximum.accumulate(wealth, axis=0)).max(axis=0)


def long_short_weights(signal: Any) -> Any:
    ranks = signal.argsort(axis=1).argsort(axis=1)
    deciles = ranks * 10 // signal.shape[1]
    return np.where(deciles == 9, 1.0, np.where(deciles == 0, -1.0, 0.0))


def price_at_trade(quote_times: Any, quotes: Any, trade_times: Any) -> Any:
    latest = np.searchsorted(quote_times, trade_times, side="right") - 1
    return quotes[latest.clip(0)]


# Images


def equalize(image: Any) -> Any:
    cdf = np.bincount(image.ravel(), minlength=256).cumsum()
    table = (255 * cdf / cdf[-1]).astype(np.uint8)
    return table[image]


def despeckle(image: Any) -> Any:
    patches = sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3))
    return np.median(patches, axis=(2, 3))


def stretch_contrast(rgb: Any) -> Any:
    low, high = np.percentile(rgb, (2, 98), axis=(0, 1))
    return ((rgb - low) / (high - low)).clip(0, 1)


def confusion_matrix(scores: Any, truth: Any) -> Any:
    n = scores.shape[0]
    pairs = n * truth.ravel() + scores.argmax(axis=0).ravel()
    return np.bincount(pairs, minlength=n * n).reshape(n, n)


# Machine learning


def top_5_accuracy(logits: Any, labels: Any) -> Any:
    guesses = logits.argsort(axis=-1)[:, -5:]
    return (guesses == labels[:, None]).any(axis=1).mean()


def average_precision(scores: Any, labels: Any) -> Any:
    hits = labels[np.argsort(scores)[::-1]]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return (precision * hits).sum() / hits.sum()


def calibration_error(confidence: Any, correct: Any) -> Any:
    bins = np.digitize(confidence, np.linspace(0, 1, 16)[1:-1])
    gaps = np.bincount(bins, weights=confidence - correct, minlength=15)
    return np.abs(gaps).sum() / confidence.size


def least_sure(probabilities: Any) -> Any:
    ranked = np.sort(probabilities, axis=1)
    return np.argsort(ranked[:, -1] - ranked[:, -2])[:200]


def prune(weights: Any) -> Any:
    k = int(0.8 * weights.size)
    threshold = np.partition(np.abs(weights).ravel(), k)[k]
    return weights * (np.abs(weights) >= threshold)


# Sensors and science


def robust_z_scores(readings: Any) -> Any:
    centre = np.nanmedian(readings, axis=0)
    spread = 1.4826 * np.nanmedian(np.abs(readings - centre), axis=0)
    return np.clip((readings - centre) / spread, -5, 5)


def envelope(signal: Any) -> Any:
    windows = sliding_window_view(signal, 64)
    return windows.max(axis=1) - windows.min(axis=1)


def resample_particles(particles: Any, weights: Any) -> Any:
    n = len(weights)
    return particles[np.searchsorted(np.cumsum(weights / weights.sum()), (np.arange(n) + 0.5) / n)]


def density_map(x: Any, y: Any) -> Any:
    column = np.clip(np.floor((x + 3) / 6 * 200).astype(int), 0, 199)
    line = np.clip(np.floor((y + 3) / 6 * 200).astype(int), 0, 199)
    counts = np.zeros((200, 200))
    np.add.at(counts, (line, column), 1)
    return counts


def false_discovery_rates(p: Any) -> Any:
    order = np.argsort(p)
    scaled = p[order] * len(p) / np.arange(1, len(p) + 1)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(adjusted, 1)


# Services


def recommend(users: Any, items: Any, seen: Any) -> Any:
    scores = users @ items.T
    scores[seen] = -np.inf
    return np.argpartition(scores, -20, axis=1)[:, -20:]


def latency_report(microseconds: Any) -> Any:
    return np.quantile(microseconds, [0.5, 0.9, 0.99, 0.999], axis=1, method="higher").T


Case = tuple[Callable[..., Any], list[np.ndarray], Comparison]


def cases(bench: Bench) -> Iterator[Case]:
    rng, close = bench.rng, within(1e-11)

    yield expected_shortfall, [rng.standard_t(4, (50_000, 40))], close
    yield max_drawdown, [rng.normal(3e-4, 0.01, (2520, 500))], close
    yield long_short_weights, [rng.standard_normal((750, 1500))], equals
    quote_times, trade_times = (np.sort(rng.integers(10**13, size=n)) for n in (10**6, 300_000))
    yield price_at_trade, [quote_times, 100 + rng.standard_normal(10**6), trade_times], equals

    yield equalize, [rng.binomial(255, 0.4, (1080, 1920)).astype(np.uint8)], equals
    yield despeckle, [rng.random((480, 640), np.float32)], equals
    yield stretch_contrast, [rng.integers(256, size=(720, 1280, 3), dtype=np.uint8)], close
    yield (
        confusion_matrix,
        [bench.normal(19, 512, 1024), rng.integers(19, size=(512, 1024))],
        equals,
    )

    yield top_5_accuracy, [bench.normal(5000, 1000), rng.integers(1000, size=5000)], close
    yield average_precision, [rng.random(600_000), rng.random(600_000) < 0.1], close
    confidence = rng.beta(5, 2, 10**6)
    yield calibration_error, [confidence, rng.random(10**6) < confidence**2], close
    probabilities = rng.dirichlet(np.ones(10), 300_000).astype(np.float32)
    margins = np.diff(np.sort(probabilities)[:, -2:]).ravel()
    yield least_sure, [probabilities], picking_from(margins)
    yield prune, [bench.normal(3072, 768)], equals

    readings = np.where(rng.random((43_200, 24)) < 0.02, np.nan, rng.normal(20, 3, (43_200, 24)))
    yield robust_z_scores, [readings], close
    yield envelope, [(3000 * bench.normal(220_500)).astype(np.int16)], equals
    yield resample_particles, [rng.standard_normal((250_000, 4)), rng.random(250_000)], equals
    yield density_map, list(rng.standard_normal((2, 800_000))), equals
    yield false_discovery_rates, [rng.random(450_000) ** 2], close

    users, items = bench.normal(300, 64), bench.normal(20_000, 64)
    seen = rng.random((300, 20_000)) < 0.01
    scores = np.where(seen, -np.inf, users @ items.T)
    yield recommend, [users, items, seen], picking_from(scores, within(1e-5, in_any_order=True))
    yield latency_report, [rng.lognormal(8, 1, (60, 30_000)).astype(np.int32)], equals


@row("everyday")
def everyday(bench: Bench) -> Iterator[Trial]:
    for fn, args, compare in cases(bench):
        label = fn.__name__.replace("_", " ") + ", {}"
        yield as_written(bench, label, fn, *args, aim=1, compare=compare)
