"""Arrays pass between edgewise, JAX and NumPy without a copy, and can be pickled and copied."""

import copy
import gc
import pickle

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import edgewise as ew
from edgewise.runtime.memory import aligned_block

SIZE = 2**18  # Large enough for the memory of dead results to be used again.
double = ew.jit(lambda x: x * 2, device="cpu")
bump = ew.jit(lambda x: x + 1, donate_argnames="x", device="cpu")


def address(x):
    return np.asarray(x).ctypes.data


def on_cpu(x):
    return jax.device_put(x, jax.devices("cpu")[0])


def test_a_jax_array_enters_without_a_copy_and_survives_donation():
    x = on_cpu(np.ones(SIZE, np.float32))
    assert address(ew.asarray(x)) == address(ew.from_dlpack(x)) == x.unsafe_buffer_pointer()
    assert bump(x)[0] == bump(ew.asarray(x))[0] == 2
    assert not x.is_deleted() and x.sum() == SIZE


@pytest.mark.parametrize("take", [np.from_dlpack, jnp.from_dlpack, np.asarray])
def test_others_share_our_memory_and_it_stays_theirs(take):
    ours = double(np.ones(SIZE, np.float32))
    theirs = take(ours)
    assert address(theirs) == address(ours)
    bump(ours)
    del ours
    gc.collect()
    for _ in range(3):
        double(np.zeros(SIZE, np.float32)).block_until_ready()
    assert np.asarray(theirs).sum() == 2 * SIZE


def test_numpy_cannot_write_into_an_array(backend):
    ours = ew.jit(np.negative, backend=backend, device="cpu")(np.ones(3))
    theirs = np.from_dlpack(ours)
    assert theirs.tolist() == [-1] * 3 and not theirs.flags.writeable


def test_what_may_change_is_copied():
    class Foreign:
        def __dlpack__(self, **options):
            return source.__dlpack__(**options)

        def __dlpack_device__(self):
            return source.__dlpack_device__()

    source = np.arange(6).reshape(2, 3).T
    arrays = ew.from_dlpack(source), ew.from_dlpack(Foreign()), ew.asarray(Foreign())
    assert double(Foreign()).tolist() == (2 * source).tolist()
    source[:] = 0
    for x in arrays:
        assert x.dtype == np.int64 and x.tolist() == [[0, 3], [1, 4], [2, 5]]
    with pytest.raises(ew.DTypeError, match="DLPack"):
        ew.from_dlpack([1])


def test_sharing_on_request_and_copying_on_request():
    source = aligned_block(64).view(np.int64)
    shared = ew.from_dlpack(source, copy=False)
    assert address(shared) == address(source) and shared.dtype == np.int64
    assert address(ew.from_dlpack(shared, copy=True)) != address(source)
    for unfit in (source[1:], source[::2], source.reshape(2, 4).T):
        with pytest.raises(ew.BackendError, match="without a copy"):
            ew.from_dlpack(unfit, copy=False)


@pytest.mark.parametrize("dtype", ["bool", "int64", ml_dtypes.bfloat16, "complex128"])
@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_pickles_and_copies(dtype, again):
    data = np.array([[1, 0, 3]], dtype)
    found = again({"x": ew.asarray(data)})["x"], again(ew.asarray(data))
    for x in found:
        assert isinstance(x, ew.Array) and x.dtype == data.dtype
        assert np.asarray(x).tobytes() == data.tobytes()


def test_a_copy_outlives_the_donation_of_its_original():
    x = ew.asarray(np.float32([1, 2]), device="cpu")
    kept = copy.copy(x), copy.deepcopy(x)
    bump(x)
    assert [(y.tolist(), y.device) for y in kept] == [([1, 2], "cpu")] * 2
    with pytest.raises(ew.BackendError, match="donated"):
        pickle.dumps(x)


def test_a_pickle_names_only_public_functions():
    assert b"edgewise._" not in pickle.dumps(ew.asarray([1]))


def test_printing():
    assert repr(ew.asarray(np.int8([1, 2]), device="cpu")) == "Array([1, 2], dtype=int8)"
    assert str(ew.asarray([1.5])) == "[1.5]" and f"{ew.asarray(0.125):.2f}" == "0.12"


def test_a_deep_copy_of_a_compiled_program_runs():
    compiled = ew.trace(np.negative, ew.Spec(2, "int32")).compile()
    assert copy.deepcopy({"f": compiled})["f"](np.int32([1, 2])).tolist() == [-1, -2]


@pytest.mark.parametrize("copy", [None, True])
def test_from_dlpack_keeps_the_device_whatever_the_default(monkeypatch, copy):
    monkeypatch.setenv("EDGEWISE_DEVICE", "gpu:99")
    assert str(ew.from_dlpack(np.arange(3), copy=copy).device) == "cpu"
