"""Each function in each of its types, and its gradient."""

import pytest
from table.cases import all_cases, run_together

BATCHES = len(all_cases()) // 20


@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.share(6)
def test_values_and_types(card, batch):
    failures = []
    for case, results in run_together(all_cases()[batch::BATCHES], card, named=False).items():
        try:
            if isinstance(results, Exception):
                raise results
            case.verify(*results)
        except Exception as error:
            failures.append(f"{case}: {error!r}")
    assert not failures, "\n".join(failures)
