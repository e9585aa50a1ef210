"""A quick seeded share of `make fuzz-readers`, without its guidance."""

import functools
import random

import pytest
from fuzz_readers.mutations import flip_a_byte, mutate
from fuzz_readers.readers import READERS, REFUSALS

pytestmark = pytest.mark.share(2)


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_input_is_read_or_refused(name, tmp_path, count=400):
    reader, rng, read = READERS[name], random.Random(0), 0
    seeds = reader.seeds(tmp_path / "input")
    for _ in range(count):
        data = mutate(rng.choice(seeds), rng, functools.partial(flip_a_byte, rng=rng), seeds)
        try:
            reader.read(data, tmp_path / "input")
        except REFUSALS:
            continue
        read += 1
    assert count / 20 < read < count
