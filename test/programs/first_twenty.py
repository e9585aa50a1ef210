"""Twenty functions as people write NumPy, written without a look at what edgewise supports.

Never change one to make it pass: fix the compiler.
"""

import numpy as np
from programs.catalog import normal, photo, program

# Vision


@program(lambda r: (photo(r, 12, 10, 3),))
def sobel_edges(image):
    image = np.asarray(image, dtype=np.float32)
    gray = image @ np.array([0.299, 0.587, 0.114], dtype=np.float32)
    kx = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)
    padded = np.pad(gray, 1, mode="edge")
    h, w = gray.shape
    gx = np.zeros((h, w), dtype=np.float32)
    gy = np.zeros_like(gx)
    for i in range(3):
        for j in range(3):
            window = padded[i : i + h, j : j + w]
            gx += kx[i, j] * window
            gy += kx.T[i, j] * window
    magnitude = np.hypot(gx, gy)
    magnitude *= 255.0 / magnitude.max()
    return magnitude, np.arctan2(gy, gx)


@program(lambda r: (photo(r, 16, 16),))
def equalize_histogram(image):
    hist = np.bincount(image.ravel(), minlength=256)
    cdf = hist.cumsum()
    cdf_min = cdf[np.argmax(cdf > 0)]
    lut = np.round((cdf - cdf_min) / (image.size - cdf_min) * 255).clip(0, 255).astype(np.uint8)
    return lut[image]


@program(lambda r: (np.abs(normal(r, 6, 4)) * 10, np.abs(normal(r, 5, 4)) * 10))
def box_iou(boxes_a, boxes_b):
    def to_corners(boxes):
        out = np.empty_like(boxes)
        out[:, :2] = boxes[:, :2] - boxes[:, 2:] / 2
        out[:, 2:] = boxes[:, :2] + boxes[:, 2:] / 2
        return out

    a, b = to_corners(np.array(boxes_a)), to_corners(np.array(boxes_b))
    top_left = np.maximum(a[:, None, :2], b[None, :, :2])
    bottom_right = np.minimum(a[:, None, 2:], b[None, :, 2:])
    wh = bottom_right - top_left
    wh[wh < 0] = 0
    inter = wh.prod(axis=2)
    area_a = np.prod(a[:, 2:] - a[:, :2], axis=1)
    area_b = np.prod(b[:, 2:] - b[:, :2], axis=1)
    return inter / (area_a[:, np.newaxis] + area_b - inter + 1e-9)


@program(lambda r: (normal(r, 9, 11), np.float32(0.4)))
def rotate_bilinear(image, angle):
    h, w = image.shape
    c, s = np.cos(angle), np.sin(angle)
    rotation = np.array([[c, -s], [s, c]])
    ys, xs = np.meshgrid(np.arange(h), np.arange(w), indexing="ij")
    center = np.array([(h - 1) / 2, (w - 1) / 2])
    coords = (np.stack([ys, xs], axis=-1) - center) @ rotation.T + center
    y0 = np.clip(np.floor(coords[..., 0]).astype(int), 0, h - 2)
    x0 = np.clip(np.floor(coords[..., 1]).astype(int), 0, w - 2)
    dy, dx = coords[..., 0] - y0, coords[..., 1] - x0
    out = (
        image[y0, x0] * (1 - dy) * (1 - dx)
        + image[y0 + 1, x0] * dy * (1 - dx)
        + image[y0, x0 + 1] * (1 - dy) * dx
        + image[y0 + 1, x0 + 1] * dy * dx
    )
    outside = (coords < 0).any(-1) | (coords[..., 0] > h - 1) | (coords[..., 1] > w - 1)
    out[outside] = 0
    return out.astype(image.dtype)


# Speech


@program(lambda r: (normal(r, 400),))
def log_power_spectrogram(signal, frame_length=64, hop=32):
    emphasized = np.append(signal[0], signal[1:] - 0.97 * signal[:-1])
    num_frames = 1 + (len(emphasized) - frame_length) // hop
    indices = np.arange(frame_length)[None, :] + hop * np.arange(num_frames)[:, None]
    frames = emphasized[indices]
    frames *= np.hamming(frame_length)
    k = np.arange(frame_length // 2 + 1)
    dft = np.exp(-2j * np.pi * np.outer(np.arange(frame_length), k) / frame_length)
    power = np.abs(frames @ dft) ** 2 / frame_length
    power = np.where(power == 0, np.finfo(float).eps, power)
    return 10 * np.log10(power)


@program(lambda r: (np.tanh(normal(r, 50)),))
def mu_law_round_trip(audio, mu=255):
    audio = np.asarray(audio)
    compressed = np.sign(audio) * np.log1p(mu * np.abs(audio)) / np.log1p(mu)
    codes = ((compressed + 1) / 2 * mu + 0.5).astype(np.int32)
    levels = 2 * np.arange(mu + 1) / mu - 1
    table = np.sign(levels) * ((1 + mu) ** np.abs(levels) - 1) / mu
    return codes, table[codes].astype(np.float32)


@program(lambda r: (normal(r, 80).astype(np.float64),))
def linear_prediction(frame, order=4):
    r = np.correlate(frame, frame, mode="full")[len(frame) - 1 :]
    a = np.zeros(order + 1)
    a[0] = 1.0
    error = r[0]
    for i in range(1, order + 1):
        k = -np.dot(a[:i], r[i:0:-1]) / error
        a[1 : i + 1] += k * a[:i][::-1]
        error *= 1 - k**2
    return a, error


# Ranking


@program(lambda r: (r.integers(0, 4, (3, 12)), normal(r, 3, 12)))
def ndcg_at_k(relevance, scores, k=5):
    order = np.argsort(-scores, axis=1)[:, :k]
    gains = 2 ** np.take_along_axis(relevance, order, axis=1) - 1
    discounts = 1.0 / np.log2(np.arange(2, k + 2))
    dcg = (gains * discounts).sum(axis=1)
    ideal = np.sort(relevance, axis=1)[:, ::-1][:, :k]
    idcg = ((2**ideal - 1) * discounts).sum(axis=1)
    return np.divide(dcg, idcg, out=np.zeros_like(dcg), where=idcg > 0).mean()


@program(lambda r: (r.integers(0, 2, 30), normal(r, 30)))
def roc_auc(labels, scores):
    labels = np.asarray(labels).astype(bool)
    ranks = np.empty(len(scores))
    ranks[scores.argsort()] = np.arange(1, len(scores) + 1)
    n_pos = np.count_nonzero(labels)
    n_neg = labels.size - n_pos
    return (np.sum(ranks * labels) - n_pos * (n_pos + 1) / 2) / (n_pos * n_neg)


@program(lambda r: (normal(r, 8, 6),))
def nearest_items(embeddings, k=3):
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    similarity = unit.dot(unit.T)
    np.fill_diagonal(similarity, -np.inf)
    top = np.argpartition(-similarity, k, axis=1)[:, :k]
    rows = np.arange(len(embeddings))[:, None]
    top = top[rows, np.argsort(-similarity[rows, top], axis=1)]
    return top, similarity[rows, top]


# Statistics


@program(lambda r: (np.where(r.random((20, 4)) < 0.1, np.nan, r.standard_normal((20, 4))),))
def robust_scale(data):
    data = np.array(data, dtype=float)
    median = np.nanmedian(data, axis=0)
    q1, q3 = np.nanpercentile(data, [25, 75], axis=0)
    iqr = q3 - q1
    iqr[iqr == 0] = 1.0
    data -= median
    data /= iqr
    data[np.isnan(data)] = 0.0
    return data, np.corrcoef(data, rowvar=False)


@program(lambda r: (r.random(15) ** 3,))
def benjamini_hochberg(p_values, alpha=0.05):
    p = np.asarray(p_values, dtype=np.float64)
    n = p.shape[0]
    order = np.argsort(p)
    scaled = p[order] * n / np.arange(1, n + 1)
    scaled = np.minimum.accumulate(scaled[::-1])[::-1]
    adjusted = np.empty(n)
    adjusted[order] = np.minimum(scaled, 1)
    return adjusted, adjusted < alpha


@program(lambda r: (r.standard_normal(25), r.standard_normal(18) + 0.5))
def two_sample_tests(a, b):
    t = (a.mean() - b.mean()) / np.sqrt(a.var(ddof=1) / a.size + b.var(ddof=1) / b.size)
    pooled = np.concatenate([a, b])
    cdf_a = np.searchsorted(np.sort(a), pooled, side="right") / len(a)
    cdf_b = np.searchsorted(np.sort(b), pooled, side="right") / len(b)
    return np.array([t, np.max(np.abs(cdf_a - cdf_b))])


# Quantization


@program(lambda r: (normal(r, 4, 16), normal(r, 16, 5)))
def int8_matmul(x, w):
    def quantize(t, axis):
        scale = np.abs(t).max(axis=axis, keepdims=True) / np.float32(127)
        q = np.rint(t / scale)
        np.clip(q, -127, 127, out=q)
        return q.astype(np.int8), scale

    xq, x_scale = quantize(x, 1)
    wq, w_scale = quantize(w, 0)
    acc = np.matmul(xq.astype(np.int32), wq.astype(np.int32))
    return np.float32(acc) * x_scale * w_scale


FOUR_BIT_LEVELS = np.tan(np.linspace(-1, 1, 16)).astype(np.float32) / np.float32(np.tan(1))


@program(lambda r: (normal(r, 8, 8),))
def four_bit_blocks(weights, block=16):
    blocks = weights.reshape(-1, block)
    absmax = np.max(np.abs(blocks), axis=1)[:, None]
    codes = np.abs((blocks / absmax)[..., None] - FOUR_BIT_LEVELS).argmin(-1).astype(np.uint8)
    packed = (codes[:, ::2] << 4) | codes[:, 1::2]
    unpacked = np.zeros(codes.shape, np.uint8)
    unpacked[:, ::2] = packed >> 4
    unpacked[:, 1::2] = packed & 0x0F
    return packed, (FOUR_BIT_LEVELS[unpacked] * absmax).reshape(weights.shape)


# Decoding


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


# Clustering


@program(lambda r: (normal(r, 30, 2),))
def k_means(points, k=3, iterations=4):
    centers = points[:k].copy()
    for _ in range(iterations):
        distances = ((points[:, None, :] - centers[None, :, :]) ** 2).sum(-1)
        labels = np.argmin(distances, axis=1)
        sums = np.zeros((k, points.shape[1]), dtype=points.dtype)
        np.add.at(sums, labels, points)
        counts = np.bincount(labels, minlength=k)
        centers = sums / np.maximum(counts, 1)[:, None]
    return centers, labels, np.eye(k)[labels]


@program(lambda r: (r.standard_normal((25, 3)), r.standard_normal((2, 3)), np.ones((2, 3))))
def gaussian_mixture_step(x, means, variances):
    n, d = x.shape
    k = len(means)
    log_p = np.zeros((n, k))
    for j in range(k):
        diff = x - means[j]
        log_p[:, j] = -0.5 * (
            np.sum(diff**2 / variances[j], axis=1)
            + np.log(variances[j]).sum()
            + d * np.log(2 * np.pi)
        )
    log_p -= np.logaddexp.reduce(log_p, axis=1, keepdims=True)
    resp = np.exp(log_p)
    weights = resp.sum(0)
    new_means = np.array([np.average(x, axis=0, weights=resp[:, j]) for j in range(k)])
    spread = np.einsum("nk,nkd->kd", resp, np.square(x[:, None] - new_means))
    return weights / n, new_means, spread / weights[:, None]
