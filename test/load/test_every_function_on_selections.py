"""Each record of the table, on inputs that are selected from among extreme numbers."""

import numpy as np
import pytest
from oracles import edge_values
from table.cases import Case, all_records, leaves

import edgewise as ew

SPARE = 2


def along(axis, index):
    return (slice(None),) * axis + (index,)


@pytest.mark.parametrize("how", ["mask", "mask in place", "slice in place"])
@pytest.mark.parametrize("label", all_records())
def test_what_is_dropped_changes_no_result(label, how):
    """Results that are written back where their inputs lay let the elements stay in place."""
    case, rng = Case(label, all_records()[label].dtypes[0]), np.random.default_rng(0)
    axes = [
        (i, axis, case.inputs[i].shape[axis])
        for i, spec in enumerate(case.arguments(named=True))
        for axis, size in enumerate(spec.shape)
        if isinstance(size, str)
    ]
    masks = {n: np.arange(n + SPARE) >= SPARE for _, _, n in axes}
    masks = {n: rng.permutation(mask) if "mask" in how else mask for n, mask in masks.items()}
    wholes = list(case.inputs)
    for i, axis, n in axes:
        x, shape = wholes[i], list(wholes[i].shape)
        shape[axis] += SPARE
        wholes[i] = np.array(rng.choice(edge_values(x.real.dtype).astype(x.dtype), shape))
        wholes[i][along(axis, masks[n])] = x
    written = []

    def fn(inputs, masks):
        picks = {n: m if "mask" in how else slice((~m).sum(), None) for n, m in masks.items()}
        inputs, written[:] = list(inputs), []
        for i, axis, n in axes:
            inputs[i] = inputs[i][along(axis, picks[n])]
        sizes = {inputs[i].shape[axis].terms: n for i, axis, n in axes}
        results = leaves(case.call(*inputs))
        for r, y in enumerate(results if "in place" in how else ()):
            for axis, size in enumerate(np.shape(y)):
                if n := sizes.get(getattr(size, "terms", None)):
                    whole = ew.zeros((*y.shape[:axis], n + SPARE, *y.shape[axis + 1 :]), y.dtype)
                    results[r] = y = whole.at[along(axis, picks[n])].set(y)
                    written.append((r, axis, n))
        return results

    if label == "convolution:nn.conv.3":  # The sizes of its kernel have names.
        with pytest.raises(ew.TraceError, match="conv cannot take a size that depends on the data"):
            ew.jit(fn, backend="reference")(wholes, masks)
        return
    results = ew.jit(fn, backend="reference")(wholes, masks)
    for r, axis, n in written:
        results[r] = results[r][along(axis, masks[n])]
    case.compare(results, case.expected)
