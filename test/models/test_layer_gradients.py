"""Every case of every layer, with its gradients, on each backend. IREE's compiles take minutes."""

import pytest
from api.nn.layer_cases import check_cases, outputs_and_gradients
from pytorch.cases import CASES

FAMILIES = {
    "convolution": ["conv", "conv_transpose"],
    "pooling": ["max_pool", "avg_pool"],
    "sequences": ["lstm", "gru", "attention", "multi_head_attention"],
}
FAMILIES["others"] = {case.layer for case in CASES.values()}.difference(*FAMILIES.values())


@pytest.mark.parametrize("named", [None, "batch"])
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients(family, named):
    names = [name for name, case in CASES.items() if case.layer in FAMILIES[family]]
    check_cases(names, outputs_and_gradients, named)
