"""Regression, clustering and their scores, as people write them in NumPy.

Never change a program to make it pass: fix the compiler.
"""

import numpy as np
from programs.catalog import normal, program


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


@program(lambda r: (r.normal(size=(9, 2)), np.arange(9) % 3))
def silhouette(points, labels, k=3):
    d = np.linalg.norm(points[:, np.newaxis] - points, axis=-1)
    means = np.column_stack([d[:, labels == c].mean(axis=1) for c in range(k)])
    rows, sizes = np.arange(len(points)), np.bincount(labels, minlength=k)[labels]
    a = means[rows, labels] * sizes / (sizes - 1)
    means[rows, labels] = np.inf
    b = means.min(axis=1)
    return np.mean((b - a) / np.maximum(a, b))


@program(lambda r: (r.standard_normal((15, 2)), r.permutation(15) % 3))
def silhouette_and_centroids(points, labels, k=3):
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
