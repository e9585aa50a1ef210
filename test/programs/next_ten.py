"""Ten more functions as people write NumPy, written once the first twenty compiled.

Never change one to make it pass: fix the compiler.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from programs.catalog import normal, photo, program


@program(lambda r: (np.sort(r.random((7, 2, 2)) * 9, axis=1).reshape(7, 4), r.random(7)))
def non_max_suppression(boxes, scores, threshold=0.2):
    order = scores.argsort()[::-1]
    x1, y1, x2, y2 = boxes[order].T
    areas = (x2 - x1) * (y2 - y1)
    keep = np.ones(len(boxes), dtype=bool)
    for i in range(len(boxes) - 1):
        w = np.maximum(0.0, np.minimum(x2[i], x2[i + 1 :]) - np.maximum(x1[i], x1[i + 1 :]))
        h = np.maximum(0.0, np.minimum(y2[i], y2[i + 1 :]) - np.maximum(y1[i], y1[i + 1 :]))
        iou = w * h / (areas[i] + areas[i + 1 :] - w * h)
        keep[i + 1 :] &= ~(keep[i] & (iou > threshold))
    return keep[np.argsort(order)]


@program(lambda r: (photo(r, 9, 8),))
def denoise_and_otsu(image):
    windows = sliding_window_view(np.pad(image, 1, mode="reflect"), (3, 3))
    smooth = np.median(windows, axis=(-2, -1)).astype(np.uint8)
    hist, edges = np.histogram(smooth, bins=32, range=(0, 256))
    centers = (edges[:-1] + edges[1:]) / 2
    w0 = np.cumsum(hist)
    w1 = w0[-1] - w0
    with np.errstate(divide="ignore", invalid="ignore"):
        m0 = np.cumsum(hist * centers) / w0
        m1 = (np.sum(hist * centers) - m0 * w0) / w1
    between = np.nan_to_num(w0 * w1 * (m0 - m1) ** 2)
    threshold = centers[between.argmax()]
    binary = np.zeros(image.shape, np.uint8)
    binary[smooth > threshold] = 255
    return binary, float(threshold)


@program(lambda r: (r.standard_normal(256),))
def spectral_gate(audio, size=64, hop=32):
    window = np.hanning(size)
    starts = range(0, len(audio) - size + 1, hop)
    spectra = np.fft.rfft(np.array([audio[s : s + size] * window for s in starts]))
    floor = np.percentile(np.abs(spectra), 30, axis=0)
    spectra[np.abs(spectra) < floor] *= 0.1
    out = np.zeros(len(audio))
    for s, frame in zip(starts, np.fft.irfft(spectra, n=size), strict=True):
        out[s : s + size] += frame
    return out


@program(lambda r: (r.standard_normal((20, 3)), r.standard_normal(20)))
def ridge_regression(x, y, alpha=0.1):
    design = np.column_stack([np.ones(len(x)), x])
    gram = design.T @ design
    gram[np.diag_indices_from(gram)] += alpha
    coef = np.linalg.solve(gram, design.T @ y)
    residuals = y - design.dot(coef)
    sigma2 = residuals @ residuals / (len(y) - len(coef))
    errors = np.sqrt(np.diag(np.linalg.inv(gram)) * sigma2)
    return {"coef": coef, "errors": errors, "r2": 1 - residuals.var() / np.var(y)}


@program(lambda r: (r.integers(0, 3, 40), normal(r, 40, 3)))
def classification_report(y_true, logits):
    n_classes = logits.shape[1]
    y_pred = logits.argmax(1)
    confusion = np.zeros((n_classes, n_classes), dtype=np.int64)
    for t, p in zip(y_true, y_pred, strict=True):
        confusion[t, p] += 1
    f1 = []
    for c in range(n_classes):
        precision = confusion[c, c] / max(confusion[:, c].sum(), 1)
        recall = np.mean(y_pred[y_true == c] == c)
        f1.append(2 * precision * recall / (precision + recall + 1e-12))
    return confusion, np.mean(f1), float(np.trace(confusion)) / len(y_true)


@program(lambda r: (r.integers(0, 4, (6, 10)), r.random(10) < 0.4))
def bm25_scores(term_counts, query, k1=1.5, b=0.75):
    tf = np.asarray(term_counts, dtype=np.float32)
    n_docs = tf.shape[0]
    df = (tf > 0).sum(axis=0)
    idf = np.log((n_docs - df + 0.5) / (df + 0.5) + 1)
    lengths = tf.sum(axis=1, keepdims=True)
    weights = idf * tf * (k1 + 1) / (tf + k1 * (1 - b + b * lengths / lengths.mean()))
    scores = weights[:, query].sum(axis=1)
    return scores, np.lexsort((np.arange(n_docs), -scores))


@program(lambda r: (r.random((4, 5)),))
def floyd_steinberg(image, levels=4):
    pixels = image.astype(np.float64)
    height, width = pixels.shape
    for y, x in np.ndindex(height, width):
        old = pixels[y, x]
        pixels[y, x] = new = round(old * (levels - 1)) / (levels - 1)
        for dy, dx, share in [(0, 1, 7), (1, -1, 3), (1, 0, 5), (1, 1, 1)]:
            if y + dy < height and 0 <= x + dx < width:
                pixels[y + dy, x + dx] += (old - new) * share / 16
    return np.uint8(np.clip(pixels, 0, 1) * 255)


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


@program(lambda r: (r.standard_normal((15, 2)), r.permutation(15) % 3))
def silhouette(points, labels, k=3):
    squares = np.einsum("ij,ij->i", points, points)
    distances = np.sqrt(np.maximum(np.add.outer(squares, squares) - 2 * points @ points.T, 0))
    distances[np.diag_indices(len(points))] = 0
    sums = np.vstack([distances[:, labels == c].sum(axis=1) for c in range(k)]).T
    sizes = np.array([np.sum(labels == c) for c in range(k)])
    own = np.arange(len(points)), labels
    a = sums[own] / (sizes[labels] - 1)
    sums /= sizes
    sums[own] = np.inf
    b = sums.min(axis=1)
    centroids = np.array([points[labels == c].mean(axis=0) for c in range(k)])
    return ((b - a) / np.maximum(a, b)).mean(), centroids


@program(lambda r: (100 * np.exp(np.cumsum(r.standard_normal(40) / 50)),))
def drawdown_report(prices, window=5):
    returns = np.diff(np.log(prices), prepend=np.log(prices[0]))
    average = np.full_like(prices, np.nan)
    average[window - 1 :] = np.convolve(prices, np.ones(window) / window, mode="valid")
    position = np.roll(np.where(prices > average, 1, -1), 1)
    position[:window] = 0
    equity = np.cumprod(1 + position * returns)
    drawdown = 1 - equity / np.maximum.accumulate(equity)
    cutoff = np.quantile(returns, 0.1)
    shortfall = returns[returns <= cutoff].mean()
    typical_gain = np.median(returns[returns > 0])
    slope, _ = np.polyfit(np.arange(len(prices)), equity, 1)
    return drawdown.max(), int(drawdown.argmax()), shortfall, typical_gain, slope
