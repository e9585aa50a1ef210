"""What the table of records cannot show: calls outside a trace, and that none is missing."""

import inspect

import numpy as np
import pytest
from table.records_math import RECORDS

import edgewise as ew

tf = ew.math
pytestmark = pytest.mark.usefixtures("on_reference")


def test_every_function_has_a_record_a_doc_and_a_name_argument():
    functions = {f"math.{name}": getattr(tf, name) for name in tf.__all__ if name != "special"}
    for name in set(tf.special.__all__) - set(tf.__all__):
        functions[f"math.special.{name}"] = getattr(tf.special, name)
    assert {record.name for record in RECORDS} == set(functions)
    for path, function in functions.items():
        assert path.endswith(f".{function.__name__}") and function.__doc__
        assert "name" in inspect.signature(function).parameters


def test_shapes_that_depend_on_the_data_work_outside_a_trace():
    ids = ew.asarray([0, 0, 2])
    assert tf.segment_sum([1, 2, 3], ids).tolist() == [3, 0, 3]
    assert tf.segment_max(np.ones((0, 2)), np.ones(0, int)).shape == (0, 2)
    assert tf.bincount(ids).tolist() == [2, 0, 1]
    assert tf.bincount([0, 9], minlength=1, maxlength=3).tolist() == [1, 0, 0]
    assert tf.bincount([]).tolist() == []
    assert tf.confusion_matrix([0, 1], [2, 1]).tolist() == [[0, 0, 1], [0, 1, 0], [0, 0, 0]]


def test_arguments_as_tensorflow_code_passes_them():
    x = np.array([[1, 5], [4, 2]], np.int32)
    assert tf.reduce_sum(input_tensor=x, axis=ew.asarray([0]), name="total").tolist() == [5, 7]
    assert tf.top_k(x, k=np.int32(1)).indices.tolist() == [[1], [0]]
    assert tf.unsorted_segment_sum(x, [1, 1], ew.asarray(2)).tolist() == [[0, 0], [5, 7]]
    assert tf.add_n([x, x]).tolist() == [[2, 10], [8, 4]]
    assert tf.polyval([1, 0, 2], x[0]).tolist() == [3, 27]
    assert tf.polyval([], x[0]).tolist() == [0, 0]
    assert tf.scalar_mul(2, ew.IndexedSlices(x, x[0])).values.tolist() == [[2, 10], [8, 4]]
    assert tf.accumulate_n([x], [2, 2], "int32").tolist() == x.tolist()
    with pytest.raises(ew.DTypeError, match="accumulate_n"):
        tf.accumulate_n([x], tensor_dtype="float32")
    with pytest.raises(ew.DTypeError, match="int8 cannot hold"):
        tf.top_k(np.ones(200), index_type="int8")


def test_norms_do_not_overflow_or_divide_by_zero():
    x = np.array([[3e37, 4e37], [0, 0]], np.float32)
    np.testing.assert_allclose(tf.reduce_euclidean_norm(x, 1), [5e37, 0], rtol=1e-6)
    np.testing.assert_allclose(tf.l2_normalize(x, 1), [[0.6, 0.8], [0, 0]], rtol=1e-6)


def test_no_nan_functions_have_no_nan_in_their_gradients():
    zero, bad = np.zeros(3), np.array([0, np.inf, np.nan])

    def total(zero, bad):
        guarded = [f(bad, zero) for f in (tf.divide_no_nan, tf.multiply_no_nan)]
        return sum(guarded + [f(zero, bad) for f in (tf.xdivy, tf.xlogy, tf.xlog1py)]).sum()

    np.testing.assert_array_equal(ew.grad(total, (0, 1))(zero, bad), np.zeros((2, 3)))


def test_long_axes_and_segments(jit):
    rng = np.random.default_rng(0)
    x, ids = rng.uniform(0.9, 1.1, 4099), rng.integers(3, size=4099)
    compiled = jit(
        lambda x, i: (tf.unsorted_segment_prod(x, i, 3), tf.cumulative_logsumexp(x * 900))
    )
    products, logs = compiled(x, ids)
    np.testing.assert_allclose(products, [x[ids == i].prod() for i in range(3)], rtol=1e-12)
    np.testing.assert_allclose(logs, np.logaddexp.accumulate(x * 900), rtol=1e-12)


def test_multiply_no_nan_has_a_slope_where_y_is_zero():
    x, y = np.array([-3, np.inf, np.nan, 2]), np.array([0.0, 0, 0, 5])
    product, pull_back = ew.vjp(ew.math.multiply_no_nan, x, y)
    assert product.tolist() == [0, 0, 0, 10] and not np.signbit(product).any()
    assert [g.tolist() for g in pull_back(np.ones(4))] == [[0, 0, 0, 5], [-3, 0, 0, 2]]
