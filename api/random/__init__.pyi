# fmt: off
from ._distributions import (
    bernoulli as bernoulli, bits as bits, categorical as categorical, normal as normal,
    permutation as permutation, randint as randint, uniform as uniform,
)
from ._keys import fold_in as fold_in, key as key, split as split
