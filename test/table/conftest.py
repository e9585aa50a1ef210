"""Chooses which cases run on which backend, and compiles them in batches.

pytest test/table                                  a seeded share, as in `make test`
pytest test/table --share SEED                     the share of the run that printed this seed
pytest test/table --each                           each record at least once on each backend
pytest test/table --all                            everything
pytest test/table --all -k core: --backends xla    one file's records on one backend

The options are in test/conftest.py.
"""

import functools
import hashlib
from collections import defaultdict
from typing import NamedTuple

import pytest
from kernels_everywhere import kernels_everywhere
from table.cases import Case, all_cases, all_records, run_together


class Budget(NamedTuple):
    """How many cases of each kind a backend gets in the seeded share, and how many in a compile."""

    static: int | None
    named: int | None
    errors: int | None
    batch: int


BUDGETS = {
    "reference": Budget(static=1000, named=200, errors=None, batch=1),
    "xla": Budget(static=50, named=25, errors=20, batch=25),
    "kernels": Budget(static=25, named=0, errors=0, batch=25),  # XLA, with kernels at any size.
    "stablehlo": Budget(static=50, named=50, errors=20, batch=25),
    "iree": Budget(static=3, named=3, errors=2, batch=20),
}
DIMENSIONS = {"static": False, "named": True}


def _share(config, cases, count, salt, each=False):
    """`count` of the cases, from as many records as possible. A new record displaces just one."""
    if count is None or config.getoption("all"):
        return cases
    seed, taken, order = config.getoption("share"), defaultdict(int), {}
    # A CRC is linear, so it would keep the same cases together under every seed.
    for case in sorted(cases, key=lambda c: hashlib.sha256(f"{c}{seed}{salt}".encode()).digest()):
        taken[case.label] += 1
        order[case] = taken[case.label], len(order)
    count = max(count, len(taken)) if each or config.getoption("each") else count
    chosen = set(sorted(cases, key=order.get)[:count])
    return [case for case in cases if case in chosen]


def _value_parameters(config, backend, dimensions):
    budget = BUDGETS[backend]
    if (count := getattr(budget, dimensions)) == 0:
        return
    is_oracle = (backend, dimensions) == ("reference", "static")  # It meets every record.
    cases = _share(config, all_cases(), count, backend + dimensions, each=is_oracle)
    for position, case in enumerate(cases):
        if case.gradient and is_oracle:
            continue  # That is the oracle itself.
        batch = f"{backend}-{dimensions}-{position // budget.batch}"
        marks = [pytest.mark.xdist_group(batch)] if budget.batch > 1 else []
        yield pytest.param(
            (case, backend, DIMENSIONS[dimensions], batch),
            id=f"{backend}-{dimensions}-{case}",
            marks=marks,
        )


def _error_parameters(config, backend, dimensions):
    cases = [Case(label, r.dtypes[0]) for label, r in all_records().items() if r.errors]
    if (count := BUDGETS[backend].errors) == 0:
        return
    for case in _share(config, cases, count and count // 2, backend + dimensions):
        yield pytest.param(
            (case, backend, DIMENSIONS[dimensions]), id=f"{backend}-{dimensions}-{case.label}"
        )


def pytest_generate_tests(metafunc):
    config = metafunc.config
    backends = (config.getoption("backends") or ",".join(BUDGETS)).split(",")
    if unknown := set(backends) - BUDGETS.keys():
        raise pytest.UsageError(f"there is no backend {min(unknown)}: use {', '.join(BUDGETS)}")
    for name, make in {"value_trial": _value_parameters, "error_trial": _error_parameters}.items():
        if name in metafunc.fixturenames:
            trials = [p for b in backends for d in DIMENSIONS for p in make(config, b, d)]
            metafunc.parametrize(name, trials)


@pytest.fixture(scope="session")
def results_of(request):
    """Gives a trial's results. The first of a batch runs all of it that `-k` left."""
    members = defaultdict(list)
    for item in request.session.items:
        if "value_trial" in getattr(item, "fixturenames", ()):
            case, _, _, batch = item.callspec.params["value_trial"]
            members[batch].append(case)

    @functools.lru_cache(maxsize=4)
    def run_batch(backend, named, batch):
        if backend != "kernels":
            return run_together(members[batch], backend, named)
        with kernels_everywhere():
            return run_together(members[batch], "xla", named)

    def results_of(case, *where):
        results = run_batch(*where)[case]
        if isinstance(results, Exception):
            raise results
        return results

    return results_of
