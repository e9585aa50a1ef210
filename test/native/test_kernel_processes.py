"""What needs a process of its own: other processors, caches, fallbacks, threads and interrupts."""

import os
import platform
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from native.fenced import check

import edgewise as ew
from edgewise.lowering.native import _FAMILIES, dispatcher, lower_kernel
from edgewise.runtime.native.compiler import Processor

PRELUDE = """
import logging, os, sys, threading, time
import numpy as np
import edgewise as ew
logging.basicConfig(stream=sys.stdout, format="%(message)s")
x = np.random.default_rng(0).standard_normal((64, 20000), np.float32)
"""


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=os.environ | {"EDGEWISE_DEVICE": "cpu", "EDGEWISE_TARGET": "native", **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_llvm_is_loaded_only_for_a_kernel_and_its_code_is_cached(tmp_path):
    script = """
    logging.getLogger("edgewise").setLevel("DEBUG")
    assert ew.jit(np.argmax)(x[0, :8]) == x[0, :8].argmax() and "llvmlite" not in sys.modules
    assert ew.jit(np.argmax)(x) == x.argmax()
    """
    cache = {"EDGEWISE_CACHE": "on", "EDGEWISE_CACHE_DIR": str(tmp_path)}
    assert run(script, **cache).count("compiled a kernel") == 2  # One is the dispatcher.
    second = run(script, **cache)
    assert "compiled a kernel" not in second and second.count("from the disk cache") == 4
    for entry in (tmp_path / "executables").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9] + bytes(range(9)))
    assert run(script, **cache).count("compiled a kernel") == 2


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("sys.modules['llvmlite'] = None", "llvmlite"),
        ("import llvmlite; llvmlite.__version__ = '0.99.0'", "llvmlite is 0.99.0"),
        ("from edgewise.runtime.native import loader; loader.FFI_MAJOR = 1", "of version 0."),
        ("from edgewise.runtime.native import numpy_sorts as n; n.ABI_VERSION = 1", "NumPy"),
    ],
)
@pytest.mark.share(2)
def test_without_what_kernels_need_it_says_so_once_and_runs(change, reason):
    said = run(f"""
    {change}
    assert ew.jit(np.argmax)(x) == x.argmax()
    assert (ew.jit(np.sort)(x[0]) == np.sort(x[0])).all()
    """)
    assert len(said.splitlines()) == 1 and "without kernels" in said and reason in said


@pytest.mark.parametrize("cores", ["one", "all"])
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it needs Linux")
def test_many_callers_on_a_loaded_pool(cores):
    run(f"""
    if {cores == "one"}:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    from concurrent.futures import ThreadPoolExecutor
    select = ew.jit(lambda x: (x.argmax(), np.sort(x[0]), x.argmin(1)))
    busy, square = ew.jit(lambda a: a @ a), ew.asarray(x[0, :500] * x[1, :500, None])

    def call(i):
        mine, pending = np.roll(x, i), busy(square)
        found = select(mine if i % 2 else ew.asarray(mine))
        expected = mine.argmax(), np.sort(mine[0]), mine.argmin(1)
        return all(map(np.array_equal, found, expected))

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(call, range(96)))
    """)


def test_an_interrupted_call_keeps_its_array_until_it_has_ended():
    """Freed, so large an array is unmapped, and a kernel that still read it would crash."""
    run("""
    import gc, signal
    gc.disable()  # Python would drop an interrupt that came in a collection's callback.
    def interrupt(*_):
        raise KeyboardInterrupt
    signal.signal(signal.SIGALRM, interrupt)
    def slow(x):
        return ew.vmap(lambda s: (x * s).argmax())(np.arange(1, 20, dtype=np.float32)).sum()
    jitted, big, interrupted = ew.jit(slow), np.tile(x, (8, 1)), 0
    expected = jitted(big)
    for delay in np.geomspace(1e-5, 1e-2, 12):
        doomed = [big.copy()]
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            jitted(doomed.pop())
            time.sleep(1)
        except KeyboardInterrupt:
            interrupted += 1
        gc.collect(0)
    assert interrupted == 12 and jitted(big) == expected
    """)


def test_an_array_that_changes_meanwhile_gives_indices_in_range():
    run("""
    x, is_done = x.ravel()[:200000], threading.Event()
    def scramble():
        while not is_done.is_set():
            np.negative(x, out=x), np.add(x, 1, out=x)
    (scrambler := threading.Thread(target=scramble, daemon=True)).start()
    def selections(x):
        places = np.quantile(x, [0.1, 0.5]), ew.top_k(x, 20000), np.argsort(x)[100000]
        return x.argmax(), ew.top_k(x, 50), np.sort(x), x.astype("f8").argsort(), places
    jitted = ew.jit(selections)
    assert all(0 <= jitted(x)[0] < x.size for _ in range(100))
    is_done.set()
    scrambler.join()
    """)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are x86's")
def test_a_level_of_simd_is_kept_to_or_refused():
    said = run(
        """
        from edgewise.driver.dumps.stages import stage_text
        print(stage_text(ew.trace(np.argmax, x)._function, "asm", None, False))
        half = x.astype(np.float16)
        assert ew.jit(lambda x: np.round(x * 9).argmax())(half) == np.round(half * 9).argmax()
        assert (ew.jit(np.sort)(x.ravel()) == np.sort(x, None)).all()
        os.environ["EDGEWISE_SIMD"] = "mmx"
        try:
            ew.jit(np.argmin)(x)
        except ew.BackendError as error:
            print(error)
        """,
        EDGEWISE_SIMD="sse2",
    )
    assert "%xmm" in said and "%ymm" not in said and "EDGEWISE_SIMD is 'mmx'" in said


def test_every_family_compiles_for_aarch64():
    def program(x, rows, table):
        table = table.at[rows[::-1]].add(table[:32])
        y, counts = x.reshape(2, -1), np.bincount(rows, minlength=3)
        selections = x.argmax(1), x.max(0), ew.top_k(y, 2), ew.sort(y), np.median(y, 1), ew.sort(x)
        totals = x.sum(1), x.cumsum(0), np.maximum.reduceat(y[0], rows[:3]), counts
        lookups = np.searchsorted(np.arange(9), rows), x[rows], x[rows, rows]
        lookups += (table[table > 5][-1],)
        loop = ew.scan(lambda best, row: (best + row, None), np.zeros(50, "f4"), x)[0]
        return selections, totals, lookups, loop, table, 2 * x + 1

    x = np.float32(np.arange(2000).reshape(40, 50))
    ran = check(program, x, np.int64([0, 1, 1, 2] * 8), x)
    assert {op.attrs["family"] for op in ran} == set(_FAMILIES)
    arm = Processor("aarch64-unknown-linux-gnu")
    assert "FPCR" in arm.assembly(dispatcher.llvm_ir(arm.architecture))
    codes = [
        (op.attrs["family"], arm.assembly(lower_kernel(op, {}).kernel.llvm_ir())) for op in ran
    ]
    in_vectors = {family for family, code in codes if ".4s" in code or ".2d" in code}
    assert in_vectors >= set(_FAMILIES) - {"search", "gather"}  # A copy names no lanes.
