"""Makes small programs form kernels, and cuts their work as finely as a large one's."""

import contextlib
from unittest import mock

from edgewise.lowering.native import (
    kth,
    launch,
    lookups,
    maps,
    network,
    quickselect,
    reduce,
    sort,
    sums,
    tally,
    top_k,
)
from edgewise.passes.targets.native import thresholds

TILE_BYTES = 1024


@contextlib.contextmanager
def kernels_everywhere(cores=3, network_rows=4):
    lowest = {name: 0 if name == "FEW" else 1 for name in vars(thresholds) if name.isupper()}
    lowest["FEWEST_NETWORK_ROWS"] = network_rows
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.multiple(thresholds, **lowest))
        patches.enter_context(mock.patch.object(launch, "cpu_count", lambda: cores))
        patches.enter_context(mock.patch.object(sort, "SHORTEST_SPLIT", 64))
        patches.enter_context(mock.patch.multiple(reduce, COLUMNS_AT_ONCE=128, FEWEST_ROWS=4))
        patches.enter_context(mock.patch.object(quickselect, "FEW", 8))
        patches.enter_context(mock.patch.object(sums, "COLUMNS_AT_ONCE", 128))
        for module in (kth, launch, lookups, maps, network, reduce, sort, sums, tally, top_k):
            patches.enter_context(mock.patch.object(module, "TILE_BYTES", TILE_BYTES))
        yield
