"""Retrieval and the scores of a ranking, as people write them in NumPy.

Never change a program to make it pass: fix the compiler.
"""

import numpy as np
from programs.catalog import normal, program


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


@program(lambda r: (normal(r, 8, 6),))
def nearest_items(embeddings, k=3):
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    similarity = unit.dot(unit.T)
    np.fill_diagonal(similarity, -np.inf)
    top = np.argpartition(-similarity, k, axis=1)[:, :k]
    rows = np.arange(len(embeddings))[:, None]
    top = top[rows, np.argsort(-similarity[rows, top], axis=1)]
    return top, similarity[rows, top]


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
def roc_auc_by_ranks(labels, scores):
    labels = np.asarray(labels).astype(bool)
    ranks = np.empty(len(scores))
    ranks[scores.argsort()] = np.arange(1, len(scores) + 1)
    n_pos = np.count_nonzero(labels)
    n_neg = labels.size - n_pos
    return (np.sum(ranks * labels) - n_pos * (n_pos + 1) / 2) / (n_pos * n_neg)


@program(lambda r: (r.random(12), r.integers(0, 2, 12)))
def roc_auc_by_trapezoids(scores, labels):
    order = np.argsort(-scores)
    hits = labels[order] == 1
    tpr = np.r_[0, np.cumsum(hits)] / hits.sum()
    fpr = np.r_[0, np.cumsum(~hits)] / np.count_nonzero(~hits)
    return float(np.trapezoid(tpr, fpr))
