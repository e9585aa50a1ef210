"""Runs under `make test-tensorflow`, in an environment with TensorFlow and without edgewise."""

import importlib.util
import os
from pathlib import Path

import bundle
import numpy as np
import pytest
import tensorflow as tf
from in_tensorflow import as_function

nan, inf = np.nan, np.inf
SCORES = np.float32([[4, 5.5, nan], [nan, nan, nan], [-inf, -inf, -inf], [inf, 0, inf]])
BEST, WORST = [2, 0, 0, 0], [2, 0, 0, 1]


@pytest.fixture(scope="module")
def extremes():
    return as_function(*bundle.read(os.environ["EXPORT"]))


def lists(results):
    return [x.numpy().tolist() for x in results]


def test_neither_edgewise_nor_jax_is_here():
    assert not any(map(importlib.util.find_spec, ["edgewise", "jax", "jaxlib"]))


def test_our_answers_hold_where_tensorflows_differ(extremes):
    assert lists(extremes(SCORES)) == [BEST, WORST]
    assert tf.argmax(SCORES, 1).numpy().tolist() != BEST
    assert tf.argmin(SCORES, 1).numpy().tolist() != WORST


@pytest.mark.parametrize("batch", [0, 1, 300])
def test_any_batch_size(extremes, batch):
    scores = np.random.default_rng(0).normal(size=(batch, 5000)).astype(np.float32)
    scores[::2, 4321] = nan
    assert lists(extremes(scores)) == [scores.argmax(1).tolist(), scores.argmin(1).tolist()]


def test_inside_a_compiled_function(extremes):
    negated = tf.function(lambda x: extremes(-x), jit_compile=True, autograph=False)
    assert lists(negated(SCORES)) == [WORST, BEST]


def test_in_a_saved_model(extremes, tmp_path):
    model = tf.Module()
    model.extremes = extremes
    tf.saved_model.save(model, str(tmp_path))
    assert lists(tf.saved_model.load(str(tmp_path)).extremes(SCORES)) == [BEST, WORST]


def test_an_empty_axis_raises_the_original_error(extremes):
    with pytest.raises(tf.errors.InvalidArgumentError, match="argmax cannot reduce axis 1"):
        extremes(np.zeros((2, 0), np.float32))


def test_a_size_that_would_wrap_is_refused(extremes):
    with pytest.raises(tf.errors.InvalidArgumentError, match="a named size would wrap"):
        extremes(np.zeros((0, 2**32 + 3), np.float32))


def test_a_failed_check_raises_in_a_saved_model_too(tmp_path):
    model = tf.Module()
    model.chosen = as_function(*bundle.read(Path(os.environ["EXPORT"]).with_name("chosen.ewx")))
    tf.saved_model.save(model, str(tmp_path))
    for holder in (model, tf.saved_model.load(str(tmp_path))):
        assert lists(holder.chosen(SCORES[0], np.array([1, 0]))) == [[5.5, 4]]
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"model\.py:15: index 7 .* 3"):
            holder.chosen(SCORES[0], np.array([1, 7]))
