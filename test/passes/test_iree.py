"""The rewrites for IREE keep the meaning. The interpreter checks that, with no compile to pay."""

import pytest
from table.cases import Case, all_records

import edgewise as ew
from edgewise.driver.pipeline import prepare
from edgewise.ir import ops
from edgewise.ir.interpreter import interpret
from edgewise.passes.targets.iree import adapt_to_iree

CASES = [
    Case(label, r.dtypes[0]) for label, r in all_records().items() if label.startswith("core:")
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_meaning_is_kept(case):
    prepared = prepare(ew.trace(case.call, *case.arguments(named=True))._function, "portable")
    adapted, count = adapt_to_iree(prepared.function), -1 if prepared.failures else None
    case.verify(*(interpret(adapted, xs)[:count] for xs in (case.inputs, case.emptied[0])))
    for op in adapted.walk():
        assert op.kind not in (ops.sort, ops.slice_, ops.reverse)
        assert op.kind not in (ops.reshape, ops.concat) or op.result.type.is_static
