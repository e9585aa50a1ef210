# fmt: off
from ._categorical import categorical as categorical
from ._distributions import (
    bernoulli as bernoulli, bits as bits, normal as normal, permutation as permutation,
    randint as randint, uniform as uniform,
)
from ._keys import fold_in as fold_in, key as key, split as split
