"""Forks, pickles and daemon threads, quickly. load/test_workers.py has the long trials."""

import pickle
import sys

import numpy as np
import pytest
from workloads import in_child

import edgewise as ew

FORKS = """
    import multiprocessing, os, signal, sys, threading, warnings
    import numpy as np
    import edgewise as ew

    warnings.simplefilter("ignore")  # JAX and Python warn of each fork.
    x = np.eye(600, dtype=np.float32)
    square, best = ew.jit(lambda x: x @ x, device="cpu"), ew.jit(lambda x: x.argmax(1))

    def forked(call):
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
            return
        signal.alarm(120)
        try:
            print(call(), flush=True)
        except ew.BackendError as error:
            print("spawn" if "spawn" in error.hint else error, flush=True)
        os._exit(0)

    forked(lambda: square(x).tolist()[5][5])
    on_device = square(x).block_until_ready()
    best(x), square(on_device)
    forked(lambda: square(x))
    forked(lambda: square(on_device))
    forked(lambda: best(x))
    forked(lambda: ew.sin(x))
    forked(lambda: np.asarray(on_device).sum())
    forked(lambda: ew.asarray([1, 2], device="cpu").tolist())
    forked(lambda: ew.jit(np.sum, backend="reference")(x))

    is_tracing = threading.Event()
    def stuck(x):
        is_tracing.set()
        threading.Event().wait()
    threading.Thread(target=ew.trace, args=(stuck, x), daemon=True).start()
    is_tracing.wait()
    forked(lambda: ew.jit(np.sum, backend="reference")(x))

    def calls():
        while True:
            square(x), best(x)
    threading.Thread(target=calls, daemon=True).start()
    square(x)
    sys.exit(7)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a fork usual")
def test_forks_before_and_after_the_first_call_and_an_exit_with_daemon_threads():
    done = in_child(FORKS)
    wanted = ["1.0", *["spawn"] * 4, "600.0", "[1, 2]", "600.0", "spawn"]
    assert (done.stdout.splitlines(), done.stderr, done.returncode) == (wanted, "", 7)


def test_a_pickled_program_keeps_its_sizes_checks_and_options():
    table = np.float32([5, 6, 7])
    program = ew.trace(lambda i, k: {"y": ew.take(table, i) * k}, ew.Spec(("n",), "int64"), True)
    again = pickle.loads(pickle.dumps(program))
    assert str(again) == str(program)
    run = pickle.loads(pickle.dumps(again.compile(target="portable", device="cpu")))
    found = run(np.array([2, 0]))["y"]
    assert isinstance(found, ew.Array) and found.tolist() == [7, 5]
    with pytest.raises(ew.BoundsError):
        run(np.array([3, 0]))
    with pytest.raises(ew.ParseError, match="a pickle is damaged"):
        pickle.loads(pickle.dumps(program).replace(table.tobytes(), bytes(12)))
