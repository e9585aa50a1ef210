"""The model that the other scripts here run without edgewise.

edgewise export examples/deploy/model.py:extremes --arg 'f32[batch,n]' -o extremes.ewx
"""

import numpy as np


def extremes(scores):
    return {"best": np.argmax(scores, axis=1), "worst": np.argmin(scores, axis=1)}


def chosen(scores, rows):
    """Its index is checked at run time."""
    return scores[rows]
