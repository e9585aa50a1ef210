"""Each layer through ew.testing.check. test/models adds a named batch, and the gradients."""

import numpy as np
import pytest
from api.nn.layer_cases import ONE_OF_EACH, check_cases, check_on_every_backend, outputs

import edgewise as ew
from edgewise import nn, random


@pytest.mark.share(0)
def test_layers():
    check_cases(ONE_OF_EACH, outputs, named=None)


@pytest.mark.share(0)
def test_dropout_and_random_numbers():
    def draw(key, x):
        return [
            *(nn.dropout(key, x, 0.3, training=training) for training in (True, False)),
            random.bits(key, x.shape, "uint64"),
            random.normal(key, x.shape),
            random.randint(key, x.shape, -5, 2**40),
            random.permutation(key, x),
            random.categorical(key, x),
        ]

    inputs = np.array([1, 2], np.uint32), np.linspace(-1, 1, 15, dtype=np.float32).reshape(5, 3)
    check_on_every_backend(draw, inputs[0], ew.Spec(("batch", 3), "float32"), inputs=inputs)
