"""Makes a failing input smaller and plainer, for as long as it keeps failing."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from edgewise.ir import dims
from edgewise.ir.core import Function
from edgewise.passes.transforms.specialize import names_of
from edgewise.testing._compare import Arrays

_SIZES_TRIED = 24
"""Few, because each new size is compiled."""
_VALUES_TRIED = 100


def shrink(function: Function, arrays: Arrays, fails: Callable[[Arrays], bool]) -> Arrays:
    """Cuts the named dimensions down, then sets as many elements as it can to zero."""
    tries = itertools.count()
    while True:
        allowed = itertools.takewhile(lambda _: next(tries) < _SIZES_TRIED, _cuts(function, arrays))
        smaller = next(filter(fails, allowed), None)
        if smaller is None:
            break
        arrays = smaller
    spans = [(i, 0, x.size) for i, x in enumerate(arrays)]
    for _ in range(_VALUES_TRIED):
        if not spans:
            break
        i, start, stop = spans.pop(0)
        plain = np.array(arrays[i], order="C")
        plain.reshape(-1)[start:stop] = 0
        if plain.tobytes() == arrays[i].tobytes():
            continue
        if fails(trial := [*arrays[:i], plain, *arrays[i + 1 :]]):
            arrays = trial
        elif stop - start > 1:
            middle = (start + stop) // 2
            spans += [(i, start, middle), (i, middle, stop)]
    return arrays


def _cuts(function: Function, arrays: Arrays) -> Iterator[Arrays]:
    """The arrays with one named dimension cut: to either half first, then by one element."""
    axes = [[dims.name_of(dim) for dim in param.shape] for param in function.params]
    sizes = {
        name: size
        for names, x in zip(axes, arrays, strict=True)
        for name, size in zip(names, x.shape, strict=True)
    }
    for halve, name in itertools.product((True, False), sorted(names_of(function))):
        size = sizes[name]
        if size < 2 or (size < 4 and not halve):
            continue
        kept = (size + 1) // 2 if halve else size - 1
        for part in (slice(kept), slice(-kept, None)):
            yield [
                np.array(x[tuple(part if n == name else slice(None) for n in names)])
                for names, x in zip(axes, arrays, strict=True)
            ]
