"""Decoders and distances of sequences, as people write them in NumPy.

Never change a program to make it pass: fix the compiler.
"""

import math

import numpy as np
from programs.catalog import normal, program


@program(lambda r: (normal(r, 7, 4), normal(r, 4, 4)))
def viterbi(emissions, transitions):
    steps, states = emissions.shape
    score = np.full((steps, states), -np.inf)
    back = np.zeros((steps, states), dtype=int)
    score[0] = emissions[0]
    for t in range(1, steps):
        candidates = score[t - 1][:, None] + transitions
        back[t] = candidates.argmax(axis=0)
        score[t] = candidates.max(axis=0) + emissions[t]
    path = np.zeros(steps, dtype=np.int64)
    path[-1] = np.argmax(score[-1])
    for t in range(steps - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path, score[-1].max()


@program(lambda r: (normal(r, 5, 6, 6),))
def beam_search(log_probs, width=3):
    steps, vocab, _ = log_probs.shape
    beams = np.zeros((width, steps + 1), dtype=np.int32)
    scores = np.full(width, -np.inf, dtype=np.float32)
    scores[0] = 0
    for t in range(steps):
        candidates = scores[:, None] + log_probs[t][beams[:, t]]
        best = np.argsort(candidates, axis=None)[-width:][::-1]
        parents, tokens = np.unravel_index(best, (width, vocab))
        beams = beams[parents]
        beams[:, t + 1] = tokens
        scores = candidates.flat[best]
    return beams[:, 1:], scores / math.pow((5 + steps) / 6, 0.6)


@program(lambda r: (normal(r, 20) * 2, np.array([3, 7, 11]), np.float32(0.6)))
def nucleus_sample(logits, previous, u, temperature=0.8, top_p=0.9, penalty=1.3):
    logits = logits.copy()
    seen = logits[previous]
    logits[previous] = np.where(seen > 0, seen / penalty, seen * penalty)
    logits /= temperature
    probs = np.exp(logits - np.max(logits))
    probs /= probs.sum()
    order = np.argsort(probs)[::-1]
    remove = np.cumsum(probs[order]) > top_p
    remove[1:] = remove[:-1].copy()
    remove[0] = False
    kept = probs[order]
    kept[remove] = 0
    kept /= kept.sum()
    return order[np.searchsorted(np.cumsum(kept), u)], kept


@program(lambda r: (normal(r, 11), r.integers(0, 11, 4), 0.8))
def nucleus_with_penalty(logits, history, top_p):
    logits = logits.copy()
    seen = logits[history]
    logits[history] = np.where(seen < 0, seen * 1.3, seen / 1.3)
    probs = np.exp(logits - np.logaddexp.reduce(logits))
    order = np.flip(np.argsort(probs))
    cut = np.searchsorted(np.cumsum(probs[order]), top_p) + 1
    probs[order[cut:]] = 0
    return probs / probs.sum()


@program(lambda r: (r.integers(0, 4, 5), r.integers(0, 4, 6)))
def edit_distance(reference, hypothesis):
    n, m = len(reference), len(hypothesis)
    d = np.zeros((n + 1, m + 1), dtype=np.int32)
    d[:, 0] = np.arange(n + 1)
    d[0, :] = np.arange(m + 1)
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cost = reference[i - 1] != hypothesis[j - 1]
            d[i][j] = np.min([d[i - 1][j] + 1, d[i][j - 1] + 1, d[i - 1][j - 1] + cost])
    return d[n, m] / n
