"""The pools reuse memory, within their caps, and never what something can still see."""

import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from workloads import in_child

import edgewise as ew
from edgewise.runtime import memory

pytestmark = pytest.mark.share(8)

N = memory.SMALLEST_KEPT // 4
plus = ew.jit(lambda x, n: x + n, target="cpu", device="cpu")  # A kernel would need no staging.


@pytest.fixture(autouse=True)
def empty_pools():
    limits = {"result_pool": memory.results.limit, "staging_pool": memory.staging.limit}
    ew.set_memory_limits(result_pool=0, staging_pool=0)
    ew.set_memory_limits(**limits)
    yield
    ew.set_memory_limits(**limits)


@pytest.fixture
def x():
    return ew.asarray(np.zeros(N, np.float32), device="cpu")


def address(array):
    return np.asarray(array).ctypes.data


def unaligned(fill):
    array = memory.aligned_block(4 * N + 4)[4:].view(np.float32)
    array[:] = fill
    return array


def test_a_dead_result_becomes_the_next(x):
    first = address(plus(x, 1.0))
    assert memory.results.held == 4 * N
    second = plus(x, 2.0)
    assert (address(second), memory.results.held) == (first, 0)
    assert (np.asarray(second) == 2).all()


@pytest.mark.parametrize(
    "keep", [lambda y: y, np.asarray, lambda y: np.asarray(y)[5:][::2], np.from_dlpack]
)
def test_what_is_still_seen_is_never_reused(x, keep):
    kept = keep(plus(x, 1.0))
    for n in range(2, 6):
        assert (np.asarray(plus(x, float(n))) == n).all()
    assert (np.asarray(kept) == 1).all()


def test_a_result_that_a_running_call_reads_is_not_overwritten(x):
    for _ in range(30):
        x = plus(plus(x, 3.0), -2.0)
    assert (np.asarray(x) == 30).all()


def test_a_donated_result_is_not_pooled_too(x):
    step = ew.jit(lambda y: y * 2, donate_argnames="y", backend="xla")
    doubled = step(plus(x, 1.0))
    assert memory.results.held == 0
    assert (np.asarray(plus(x, 5.0)) == 5).all() and (np.asarray(doubled) == 2).all()


def test_the_caps(x):
    ew.set_memory_limits(result_pool=8 * N, staging_pool=0)
    results = [plus(unaligned(1), 1.0) for _ in range(5)]
    del results
    assert (memory.results.held, memory.staging.held) == (8 * N, 0)
    ew.set_memory_limits(result_pool=0)
    assert memory.results.held == 0
    with pytest.raises(ew.BackendError, match="not a memory limit"):
        ew.set_memory_limits(result_pool=-1)


def test_one_staging_block_serves_every_call():
    results = [plus(unaligned(n), 1.0) for n in range(4)]
    assert memory.staging.held == 4 * N
    assert [set(np.asarray(y)) for y in results] == [{1}, {2}, {3}, {4}]


@pytest.mark.parametrize("offset", [0, 4])
@pytest.mark.parametrize("donate", [(), "x"])
def test_a_numpy_argument_is_neither_written_nor_read_after_the_call(offset, donate):
    array = memory.aligned_block(4 * N + offset)[offset:].view(np.float32)
    array[:] = 1
    same, more = ew.jit(lambda x: (x, x + 1), donate_argnames=donate, backend="xla")(array)
    assert (array == 1).all()
    array[:] = 7
    assert (np.asarray(same) == 1).all() and (np.asarray(more) == 2).all()


def test_threads_share_the_pools():
    def work(thread):
        kept = [np.asarray(plus(unaligned(thread), float(n))) for n in range(3)]
        fresh = all(
            (np.asarray(plus(unaligned(thread), 9.0)) == thread + 9).all() for _ in range(20)
        )
        return fresh and all((view == thread + n).all() for n, view in enumerate(kept))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_result_that_numpy_has_seen_comes_back(dtype):
    y = plus(ew.asarray(np.zeros(2 * N, dtype), device="cpu"), 1.0)
    view, nbytes = np.asarray(y), np.asarray(y).nbytes
    del y
    assert memory.results.held == 0
    del view
    assert memory.results.held == nbytes


OUT_OF_MEMORY = """
    import re, resource
    import numpy as np
    import edgewise as ew
    from edgewise.runtime import memory

    def jit(fn, backend="xla"):
        return ew.jit(fn, backend=backend, device="cpu")

    def outer(x, columns):
        return x[:, None] * ew.arange(columns, dtype="float32")

    ones = np.ones(2**18, np.float32)
    x, plus, wide = ew.asarray(ones, device="cpu"), jit(lambda x: x + 1), jit(lambda x: outer(x, 8))
    # Its result is as small as x, so the pool would take it.
    sorts = jit(lambda x: np.sort(outer(x, 2**14), axis=0)[:, 5])
    huge = np.broadcast_to(np.float32(1), (2**32,))

    def limit(room):
        used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (used + room, hard))

    def hoard():
        wide(x).block_until_ready()
        limit(2**26)
        try:
            return [wide(x).block_until_ready() for _ in range(100)]
        finally:
            limit(2**32)

    weights = ew.asarray(ones, device="cpu")
    wasteful = ew.jit(lambda w: w + sorts(w), donate_argnames="w", device="cpu")
    step = ew.jit(lambda w, g: w - g, donate_argnames="w", device="cpu")
    attempts = {
        "a donating call": lambda: wasteful(weights).block_until_ready(),
        "the call before one": lambda: step(weights, sorts(x)).block_until_ready(),
        "a result": lambda: jit(lambda x: outer(x, 2**14))(x).block_until_ready(),
        "scratch memory": lambda: np.asarray(sorts(x)),
        "an earlier call": lambda: plus(sorts(x)).tolist(),
        "DLPack": lambda: np.from_dlpack(sorts(x)),
        "a transfer": lambda: ew.asarray(huge, device="cpu"),
        "an argument": lambda: plus(huge),
        "the reference": lambda: jit(lambda x: outer(x, 2**14), "reference")(x),
        "many small results": hoard,
    }
    plus(ones).block_until_ready()
    limit(2**32)
    for name, attempt in attempts.items():
        try:
            attempt()
        except ew.BackendError as error:
            assert "out of device memory" in error.message, error
            assert memory.staging.held == 0
        else:
            raise SystemExit(f"no error for {name}")
        assert (np.asarray(plus(x)) == 2).all() and (np.asarray(plus(ones)) == 2).all(), name
        assert (np.asarray(weights) == 1).all(), name
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_AS")
def test_running_out_of_memory_leaves_the_process_working():
    done = in_child(OUT_OF_MEMORY)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("use", [np.asarray, lambda x: plus(x, 1.0)])
def test_an_array_that_jax_deleted_says_so(use):
    theirs = jax.device_put(np.ones(4, np.float32), jax.devices("cpu")[0])
    ours, copy = ew.asarray(theirs), ew.asarray(theirs, copy=True).block_until_ready()
    theirs.delete()
    with pytest.raises(ew.BackendError, match="JAX deleted it"):
        use(ours)
    assert copy.tolist() == [1] * 4
