"""The checks of the layers on each backend for which IREE compiles too long for `make test`."""

import pytest
from api.nn.layer_cases import ONE_OF_EACH, check_cases, outputs, outputs_and_gradients
from pytorch.cases import CASES

FAMILIES = {
    "convolution": ["conv", "conv_transpose"],
    "pooling": ["max_pool", "avg_pool"],
    # IREE fails to schedule the loops of all the recurrent cases in one program.
    "lstm": ["lstm"],
    "gru": ["gru"],
    "attention": ["attention", "multi_head_attention"],
}
FAMILIES["others"] = {case.layer for case in CASES.values()}.difference(*FAMILIES.values())


def test_a_named_batch():
    check_cases(ONE_OF_EACH, outputs, named="batch")


@pytest.mark.parametrize("named", [None, "batch"])
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients(family, named):
    names = [name for name, case in CASES.items() if case.layer in FAMILIES[family]]
    check_cases(names, outputs_and_gradients, named)
