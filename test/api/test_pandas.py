"""pandas columns and tables give what their arrays give."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")

CLEAN = np.int64([4, 9, 0])
TABLE = pd.DataFrame({"count": CLEAN, "share": CLEAN / 2, "seen": CLEAN > 0}, index=[7, 1, 0])
BOTH = np.stack([CLEAN, CLEAN / 2], axis=1)
COLUMNS = {
    "a column, by position and not by label": (TABLE["count"], CLEAN),
    "a reversed view": (TABLE["share"][::-1], CLEAN[::-1] / 2),
    "bools": (TABLE["seen"], CLEAN > 0),
    "an index": (TABLE.index, np.int64([7, 1, 0])),
    "nullable": (TABLE["count"].astype("Int16"), CLEAN.astype(np.int16)),
    "nullable bools": (TABLE["seen"].astype("boolean"), CLEAN > 0),
    "categories": (TABLE["count"].astype("category"), CLEAN),
    "NaN": (pd.Series([1, None], dtype="float32"), np.float32([1, np.nan])),
    "sparse": (pd.Series([1, np.nan], dtype="Sparse[float]"), np.float64([1, np.nan])),
    "a list of columns": ([TABLE["count"], TABLE["share"]], BOTH.T),
    "a table": (pd.DataFrame(BOTH), BOTH),
    "a table of several types": (TABLE, np.column_stack([BOTH, CLEAN > 0])),
    "a nullable table": (TABLE[["count", "share"]].convert_dtypes(), BOTH),
}


@pytest.mark.parametrize("case", COLUMNS)
def test_a_column_is_its_array(case):
    column, clean = COLUMNS[case]
    closed_over = ew.jit(lambda: ew.flip(column))
    got = ew.asarray(column), ew.flip(ew.flip(column)), ew.jit(np.copy)(column), closed_over()
    assert_same(got, [clean, clean, clean, np.flip(clean)])


def test_a_column_meets_a_traced_array_on_either_side(jit):
    def both(x):
        column = TABLE["count"]
        return x - column, column - x, column > x, np.minimum(column, x), x[TABLE["seen"]]

    x = np.int64([5, 6, 7])
    assert_same(jit(both)(x), [x - CLEAN, CLEAN - x, x < CLEAN, np.minimum(CLEAN, x), x[:2]])


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pd.Series([1, None], dtype="Int64"), "missing values"),
        (pd.array([True, None]), "missing values"),
        (pd.DataFrame({"age": [1, None]}, dtype="Int8"), "column age of .* has missing values"),
        (TABLE.assign(city="Oslo"), "column city of .* holds strings"),
        (pd.Series(["a"]), "strings"),
        (pd.Series(["a"], dtype="category"), "strings"),
        (pd.Series(pd.date_range("2020", periods=2)), "dates"),
        (pd.Series(pd.date_range("2020", periods=2, tz="UTC")), "dates"),
        (pd.Series([[1], [2, 3]]), "Python objects"),
    ],
)
def test_what_is_not_all_numbers_is_refused_with_the_cause(column, cause):
    for use in (ew.asarray, ew.argmax, ew.jit(lambda x: x)):
        with pytest.raises(ew.DTypeError, match=cause):
            use(column)
