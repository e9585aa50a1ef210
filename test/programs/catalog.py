"""Pairs each NumPy program with the arguments that it is tested on."""

import numpy as np

PROGRAMS = []


def program(make_arguments):
    """Register a function, untouched. `make_arguments` takes a random generator."""

    def register(fn):
        PROGRAMS.append((fn, make_arguments))
        return fn

    return register


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def photo(rng, *shape):
    return rng.integers(0, 256, shape, dtype=np.uint8)
