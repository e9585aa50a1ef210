"""The rewrites for IREE keep the meaning. The interpreter checks that, with no compile to pay."""

import pytest
from table.cases import Case, all_records

import edgewise as ew
from edgewise.driver.targets import IREE, compile_for
from edgewise.ir import ops
from edgewise.ir.interpreter import interpret

CASES = [
    Case(label, r.dtypes[0]) for label, r in all_records().items() if label.startswith("core:")
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_meaning_is_kept(case):
    prepared = compile_for(ew.trace(case.call, *case.arguments(named=True))._function, IREE)
    adapted, count = prepared.function, -1 if prepared.failures else None
    case.verify(*(interpret(adapted, xs)[:count] for xs in (case.inputs, case.emptied[0])))
    for op in adapted.walk():
        assert op.kind not in (ops.sort, ops.slice_, ops.reverse)
        assert op.kind not in (ops.reshape, ops.concat) or op.result.type.is_static
