"""Draws a token from each row of logits, after a temperature and filters.

Every filter keeps a start of the row's stable descending order. Which filters are given chooses the
method. Their values do not, so a key draws the same whether a setting is constant or traced.

Below `categorical`, tokens lie along the last axis, and what a row has one of is a column.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_axis, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import ordering
from edgewise.frontend.numpy.common import array, positions, unless_extreme
from edgewise.frontend.numpy.cumulative import cumsum
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.layout import moveaxis
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.dtypes import f64
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_dtype, without
from edgewise.random._fractions import gumbel
from edgewise.random._inversion import Strips, Weigh, at, pick, uniforms
from edgewise.random._keys import fold_in
from edgewise.random._sampling_settings import Settings


@traceable
def categorical(
    key: ArrayLike,
    logits: ArrayLike,
    axis: int = -1,
    *,
    temperature: ArrayLike = 1.0,
    top_k: Any = None,
    top_p: ArrayLike = None,
    min_p: ArrayLike = None,
    max_top_k: int | None = None,
) -> Array:
    """An index along `axis`, drawn with the probabilities `softmax(logits / temperature)`.

    Temperature 0 is argmax. Then `top_k` keeps the k likeliest tokens, `top_p` the fewest of those
    that have this share of their probability, and `min_p` those that are at least this many times
    as likely as the best. Of tied tokens, the first are kept. Each setting is one value or one for
    each row, and may be traced. A traced `top_k` sorts whole rows, unless `max_top_k` bounds it.

    A logit of -inf is never drawn, and those of +inf share all draws. A row with NaN, or with no
    finite logit, is a NumericsError, and a setting out of range a BoundsError. Under `to_jax`
    such a row gives -1.
    """
    given = value(logits)
    check_dtype("categorical", given.type, dtypes.FLOAT)
    require_at_least(
        given.shape[as_axis(given, axis)],
        1,
        lambda: ShapeError(
            f"categorical cannot draw along the empty axis {axis} of {given.type}",
            "give at least one logit",
        ),
    )
    along = as_axis(given, axis)
    settings = Settings(without(given.shape, [along]), temperature, top_k, top_p, min_p, max_top_k)
    rows = moveaxis(Tracer(given), along, -1)

    if settings.top_k is None:
        top, likeliest = ordering.max_with_index(rows, -1, keepdims=True)
    else:
        k = settings.most_candidates(rows.shape[-1])
        best, tokens = map(Tracer, ops.top_k.many(value(rows), k=k, axis=rows.ndim - 1))
        top, likeliest = best[..., 0, None], tokens[..., 0, None]
    ok = _check_rows(rows, top) & settings.are_valid

    if settings.top_k is not None:
        drawn = at(tokens, _draw_from_sorted(key, best, settings))
    elif settings.top_p is not None or settings.min_p is not None:
        drawn = _draw_from_unsorted(key, rows, top, settings)
    else:
        scores = value(moveaxis(_log_weights(rows, top, settings), -1, along))
        noisy = Tracer(scores + gumbel(key, scores.shape, scores.dtype))
        drawn = ordering.argmax(noisy, along)[..., None]
    drawn = where(settings.temperature > 0, drawn, likeliest)[..., 0]
    # The clip changes nothing, but shows that the result is an index that needs no check.
    return where(ok[..., 0], drawn.clip(0, rows.shape[-1] - 1), -1)


def _check_rows(rows: Array, top: Array) -> Array:
    """Which have a finite logit and no NaN. Their top tells, unless it is +inf."""

    def look_below_infinity() -> list[Value]:
        highest = where(rows == np.inf, -np.inf, rows).max(-1, keepdims=True)
        return [value(highest > -np.inf)]

    (ok,) = unless_extreme(
        value(top != np.inf), lambda: [value(top > -np.inf)], look_below_infinity
    )
    ops.check.many(
        ok,
        error="NumericsError",
        message="categorical cannot draw from a row of logits that has NaN, or none that is finite",
        hint="leave at least one token unmasked; check_numerics=True finds where a NaN starts",
        marked=True,
    )
    return Tracer(ok)


def _log_weights(logits: Array, top: Array, settings: Settings) -> Array:
    """The top's is 0, so that no common offset rounds the differences away."""
    dtype = dtypes.widened(logits.dtype)
    limits, logits, top = dtypes.finfo(dtype), array(logits, dtype), array(top, dtype)
    scale = (1 / settings.temperature).clip(float(limits.smallest_normal), float(limits.max))
    return where(logits == top, 0, (logits - top) * array(scale, dtype))


def _weights(logits: Array, top: Array, settings: Settings) -> Array:
    return array(Tracer(ops.exp(value(_log_weights(logits, top, settings)))), f64)


def _passing_min_p(weights: Array, settings: Settings) -> Array:
    return weights if settings.min_p is None else where(weights >= settings.min_p, weights, 0)


def _is_past_top_p(ahead: Array, total: Array, top_p: Array) -> Array:
    """For a token with this much weight ahead of it. No rounding drops the first, or any at 1."""
    return (ahead >= top_p * total) & (ahead > 0) & (top_p < 1)


def _draw_from_sorted(key: ArrayLike, best: Array, settings: Settings) -> Array:
    weights = _weights(best, best[..., 0, None], settings)
    weights = where(positions(best.shape[-1]) < settings.top_k, weights, 0)
    if settings.top_p is not None:
        running = cumsum(weights, -1)
        is_dropped = _is_past_top_p(running - weights, running[..., -1, None], settings.top_p)
        weights = where(is_dropped, 0, weights)
    return pick(_passing_min_p(weights, settings), uniforms(key, best, 1))


def _ranks(logits: Array) -> Array:
    """Integers in the logits' order. A backend may compare subnormal floats as zeros."""
    bits = ops.bitcast(value(logits), dtype=dtypes.signed_like(logits.dtype))
    return Tracer(ordering.steps_from_zero(bits))


def _draw_from_unsorted(key: ArrayLike, rows: Array, top: Array, settings: Settings) -> Array:
    """Applies `top_p` by rejection, with no sort.

    A token that is past top_p shows that all behind it are too, so the next draw is among those
    ahead of it. That halves, on average, the weight that is left.
    """
    strips, top_p = Strips.of(rows), settings.top_p

    def unfiltered(logits: Array, tokens: Array) -> Array:
        return _weights(logits, top, settings)

    def allowed(logits: Array, tokens: Array) -> Array:
        return _passing_min_p(unfiltered(logits, tokens), settings)

    if top_p is None:
        return strips.draw(key, allowed, strips.totals(allowed))

    def ahead_of(rank: Array, pivot: Array) -> Weigh:
        def weigh(logits: Array, tokens: Array) -> Array:
            ranks = _ranks(logits)
            is_ahead = (ranks > rank) | ((ranks == rank) & (tokens < pivot))
            return where(is_ahead, allowed(logits, tokens), 0)

        return weigh

    def attempt(*state: Value) -> list[Value]:
        arrays: list[Array] = list(map(Tracer, state))
        is_open, count, totals, rank, token = arrays
        drawn = strips.draw(fold_in(key, count), ahead_of(rank, token), totals)
        token = where(is_open, drawn, token)
        rank = _ranks(strips.logits_at(token))
        totals = strips.tied_to(value(count)).totals(ahead_of(rank, token))
        is_open = is_open & _is_past_top_p(totals.sum(-1, keepdims=True), total, top_p)
        return list(map(value, (is_open, count + 1, totals, rank, token)))

    totals = strips.totals(unfiltered)
    total, integers = totals.sum(-1, keepdims=True), dtypes.signed_like(rows.dtype)
    start = [
        value(True, shape=top.shape),
        value(0),
        value(totals if settings.min_p is None else strips.totals(allowed)),
        value(dtypes.limits(integers)[0], integers, top.shape),  # Every token is ahead of this.
        value(0, shape=top.shape),
    ]
    return Tracer(ops.build_while(lambda is_open, *_: ~ops.all_(~is_open), attempt, start)[-1])
