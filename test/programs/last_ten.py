"""A third set of functions as people write NumPy.

Never change one to make it pass: fix the compiler.
"""

import numpy as np
from programs.catalog import normal, photo, program


@program(lambda r: (photo(r, 9, 10), photo(r, 3, 3)))
def best_patch(image, template):
    h, w = template.shape
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(np.int32), (h, w))
    cost = np.abs(windows - template).sum(axis=(2, 3))
    top, left = np.unravel_index(np.argmin(cost), cost.shape)
    marked = image.copy()
    marked[top : top + h, left : left + w] = 255
    return image[top : top + h, left : left + w], marked


@program(lambda r: (r.random((4, 5, 3)).astype(np.float32),))
def srgb_to_lightness(rgb):
    linear = np.piecewise(
        rgb, [rgb <= 0.04045], [lambda c: c / 12.92, lambda c: ((c + 0.055) / 1.055) ** 2.4]
    )
    y = linear @ np.array([0.2126, 0.7152, 0.0722], dtype=rgb.dtype)
    return np.where(y > (6 / 29) ** 3, 116 * np.cbrt(y) - 16, (29 / 3) ** 3 * y)


@program(lambda r: (normal(r, 64),))
def pitch_by_autocorrelation(frame, rate=800):
    frame = (frame - frame.mean()) * np.hanning(len(frame))
    corr = np.correlate(frame, frame, mode="full")[len(frame) - 1 :]
    lag = np.argmax(corr[4:40]) + 4
    a, b, c = corr[lag - 1 : lag + 2]
    return rate / (lag + 0.5 * (a - c) / (a - 2 * b + c))


@program(lambda r: (r.normal(size=(4, 2)),))
def kalman_filter(measurements, dt=0.1):
    f = np.eye(4)
    f[0, 2] = f[1, 3] = dt
    h, x, p = np.eye(2, 4), np.zeros(4), np.eye(4)
    track = []
    for z in measurements:
        x, p = f.dot(x), f @ p @ f.T + 0.01 * np.identity(4)
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + np.diag([0.5, 0.5]))
        x += gain @ (z - h @ x)
        p -= gain @ h @ p
        track.append(x[:2].copy())
    return np.asarray(track)


@program(lambda r: (r.random(12), r.integers(0, 2, 12)))
def roc_auc(scores, labels):
    order = np.argsort(-scores)
    hits = labels[order] == 1
    tpr = np.r_[0, np.cumsum(hits)] / hits.sum()
    fpr = np.r_[0, np.cumsum(~hits)] / np.count_nonzero(~hits)
    return float(np.trapezoid(tpr, fpr))


@program(lambda r: (r.random(9) ** 3,))
def benjamini_hochberg(p):
    n = p.size
    order = p.argsort()
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum.accumulate((p[order] * n / np.arange(1, n + 1))[::-1])[::-1]
    return adjusted.clip(max=1), np.sum(adjusted < 0.05)


@program(lambda r: (normal(r, 2, 16),))
def pack_four_bits(w, group=8):
    blocks = w.reshape(-1, group)
    low, high = blocks.min(1, keepdims=True), blocks.max(1, keepdims=True)
    scale = np.maximum(high - low, np.finfo(w.dtype).tiny) / 15
    q = np.rint((blocks - low) / scale).astype(np.uint8)
    return q[:, ::2] | (q[:, 1::2] << 4), scale.astype(np.float16).squeeze(-1)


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


@program(lambda r: (r.normal(size=(9, 2)), np.arange(9) % 3))
def silhouette(points, labels, k=3):
    d = np.linalg.norm(points[:, np.newaxis] - points, axis=-1)
    means = np.column_stack([d[:, labels == c].mean(axis=1) for c in range(k)])
    rows, sizes = np.arange(len(points)), np.bincount(labels, minlength=k)[labels]
    a = means[rows, labels] * sizes / (sizes - 1)
    means[rows, labels] = np.inf
    b = means.min(axis=1)
    return np.mean((b - a) / np.maximum(a, b))


@program(lambda r: (100 + r.normal(size=14).cumsum(),))
def drawdown(prices):
    peaks = np.maximum.accumulate(prices)
    end = np.argmax(1 - prices / peaks)
    start = np.argmax(prices[: end + 1])
    returns = np.diff(np.log(prices))
    return start, end, returns[returns < 0].std() * np.sqrt(252)
