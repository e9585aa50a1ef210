"""The array API standard's namespace, against array-api-strict, which holds nothing else."""

import inspect
import math

import array_api_strict as strict
import jax.numpy as jnp
import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")

EXTENSIONS = {"fft", "linalg", "Device", "__version__"}
STANDARD = [n for n in strict.__all__ if n not in EXTENSIONS and "strict" not in n.lower()]
FUNCTIONS = [name for name in STANDARD if inspect.isfunction(getattr(strict, name))]
TYPES = list(strict.__array_namespace_info__().dtypes())
KINDS = ["bool", "signed integer", "unsigned integer", "integral", "numeric"]
KINDS += ["real floating", "complex floating", ("bool", "real floating")]


def test_every_name_is_public():
    assert set(STANDARD) - set(ew.__all__) == set()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signature_takes_every_standard_call(name):
    ours = inspect.signature(getattr(ew, name))
    for position, theirs in enumerate(inspect.signature(getattr(strict, name)).parameters.values()):
        if theirs.kind is theirs.KEYWORD_ONLY:
            mine = ours.parameters[theirs.name]
        else:
            mine = list(ours.parameters.values())[position]
            assert mine.kind is not mine.KEYWORD_ONLY
            assert (mine.kind is mine.VAR_POSITIONAL) == (theirs.kind is theirs.VAR_POSITIONAL)
        if theirs.kind in (theirs.KEYWORD_ONLY, theirs.POSITIONAL_OR_KEYWORD):
            assert mine.name == theirs.name and mine.kind is not mine.POSITIONAL_ONLY
        if isinstance(theirs.default, int | float | str | None):
            assert mine.default == theirs.default


def test_constants_and_types():
    assert (ew.e, ew.pi, ew.inf, ew.newaxis) == (math.e, math.pi, math.inf, None)
    assert math.isnan(ew.nan)
    assert all(ew.zeros(1, dtype=getattr(ew, name)).dtype == np.dtype(name) for name in TYPES)


def test_code_written_for_any_namespace():
    def standardize(x):
        xp = x.__array_namespace__()
        ramp = xp.linspace(0, 1, x.shape[1], dtype=x.dtype, device=x.device)
        scaled = (x - xp.mean(x, axis=0)) / xp.std(x, axis=0, correction=1) + ramp
        return xp.cumulative_sum(scaled.to_device(x.device), axis=1, include_initial=True)

    x = np.random.default_rng(0).normal(size=(4, 3))
    expected = np.from_dlpack(standardize(strict.asarray(x)))
    np.testing.assert_allclose(standardize(ew.asarray(x)), expected)
    np.testing.assert_allclose(ew.jit(standardize)(x), expected)
    with pytest.raises(ValueError, match="no array API version"):
        ew.asarray(x).__array_namespace__(api_version="2020.10")


def test_questions_about_types():
    for name in TYPES:
        ours, theirs = getattr(ew, name), np.dtype(name)
        assert [ew.isdtype(ours, k) for k in KINDS] == [np.isdtype(theirs, k) for k in KINDS]
        for other in TYPES:
            assert ew.can_cast(ours, other) == np.can_cast(theirs, other)
        for other in [*TYPES, 1, 1.0, 1j, True]:
            assert ew.result_type(ew.zeros(1, dtype=ours), other) == np.result_type(theirs, other)
        if theirs.kind != "b":
            info = "finfo" if theirs.kind in "fc" else "iinfo"
            found, expected = getattr(ew, info)(ours), getattr(np, info)(theirs)
            assert all(x == getattr(expected, field) for field, x in found._asdict().items())
    assert type(ew.finfo(ew.asarray(np.float32(1))).eps) is float
    assert ew.finfo(ew.bfloat16).eps == 2**-7
    assert ew.broadcast_shapes((2, 1), (3,), ()) == (2, 3)
    for bad in (lambda: ew.finfo(ew.int8), lambda: ew.iinfo(ew.bool), lambda: ew.isdtype(int, "i")):
        with pytest.raises(ew.DTypeError):
            bad()


def test_inspection():
    info, theirs = ew.__array_namespace_info__(), strict.__array_namespace_info__()
    assert info.capabilities().keys() == theirs.capabilities().keys()
    assert all(info.dtypes(kind=k).keys() == theirs.dtypes(kind=k).keys() for k in [None, *KINDS])
    made = [ew.asarray(x).dtype for x in (1.0, 1j, 1)] + [ew.argmax([1]).dtype]
    assert list(info.default_dtypes().values()) == made
    assert ew.asarray(1).device == info.default_device() and "cpu" in info.devices()


def test_device_is_honoured_or_refused(monkeypatch):
    monkeypatch.delenv("EDGEWISE_BACKEND")
    assert ew.eye(2, device="cpu").device == "cpu"
    assert ew.astype(ew.asarray([1]), ew.int8, device="cpu").device == "cpu"
    with pytest.raises(ew.BackendError, match="no device 'tpu'"):
        ew.zeros(2, device="tpu")
    with pytest.raises(ew.TraceError, match="pass it to jit"):
        ew.jit(lambda x: ew.ones_like(x, device="cpu"))(1.0)


def test_copy_is_honoured_or_refused():
    x = ew.asarray([1.0, 2.0])
    assert ew.asarray(x, copy=False) is x and ew.astype(x, ew.float64, copy=False) is x
    assert ew.astype(x, ew.float64) is not x
    kept = ew.asarray(x, copy=True)
    ew.jit(lambda x: x + 1, donate_argnames="x", backend="xla")(x)
    assert kept.tolist() == [1, 2]
    for source, dtype in [([1.0], None), (np.ones(1), None), (kept, ew.int8)]:
        with pytest.raises(ValueError, match="needs a copy"):
            ew.asarray(source, dtype=dtype, copy=False)


def test_from_dlpack():
    source = np.arange(3.0)
    x = ew.from_dlpack(source)
    source[0] = 9
    assert x.tolist() == [0, 1, 2] and ew.from_dlpack(x, copy=False) is x
    assert ew.from_dlpack(strict.asarray([1, 2])).tolist() == [1, 2]
    assert ew.from_dlpack(jnp.arange(2), copy=False).tolist() == [0, 1]
    assert ew.from_dlpack(source.astype(">f8")).tolist() == [9, 1, 2]
    with pytest.raises(BufferError, match="not contiguous"):
        ew.from_dlpack(source[::2], copy=False)
    with pytest.raises(ew.DTypeError, match="DLPack"):
        ew.from_dlpack([1])


DATA = [
    np.array([[3, 0, 3], [0, -1, 7]], np.int8),
    np.array([np.nan, 0.0, 2, np.nan, -0.0, 2], np.float32),
    np.array([1j, 0, 1j, 1, 1 - 1j]),
    np.array([True, False, True]),
    np.zeros((2, 0)),
]


@pytest.mark.parametrize("x", DATA, ids=lambda x: x.dtype.name)
def test_shapes_that_depend_on_the_data(x):
    for name in ("nonzero", "unique_all", "unique_counts", "unique_inverse"):
        found, expected = getattr(ew, name)(x), getattr(np, name)(x)
        assert getattr(found, "_fields", ()) == getattr(expected, "_fields", ())
        for got, want in zip(found, expected, strict=True):
            np.testing.assert_array_equal(np.asarray(got), want, strict=True)
    np.testing.assert_array_equal(ew.unique_values(x), np.unique(x, equal_nan=False))
    np.testing.assert_array_equal(ew.asarray(x)[ew.not_equal(x, 0)], x[x != 0])


def test_masks_and_counts_outside_a_trace():
    x = np.arange(12).reshape(3, 4)
    mask = np.array([True, False, True, True])
    np.testing.assert_array_equal(ew.asarray(x)[1:, mask], x[1:, mask])
    np.testing.assert_array_equal(ew.repeat(x, ew.asarray([2, 0, 1]), axis=0), x[[0, 0, 2]])
    with pytest.raises(ew.BoundsError, match="does not fit"):
        ew.asarray(x)[mask[:2]]
