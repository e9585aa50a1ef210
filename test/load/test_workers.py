"""Worker processes of each kind, and exits with a daemon thread at work."""

import subprocess
import sys
import textwrap

import pytest
from workloads import in_child

WORKERS = """
    import multiprocessing, sys, warnings
    from concurrent.futures import ProcessPoolExecutor
    import numpy as np
    import edgewise as ew

    @ew.jit(static_argnames="k")
    def top(x, k=2):
        return np.sort(x)[-k:]

    @ew.jit
    def calls_another(x):
        return top(x) + 1

    def plain(x):
        return (x * x).sum()

    class Model:
        scale = 3

        @ew.jit
        def predict(self, x):
            return x * self.scale

    def call(fn, x):
        return fn(x)

    if __name__ == "__main__":
        way, x = sys.argv[1], np.float32([3, 1, 2])
        program = ew.trace(plain, ew.Spec(("n",), "float32"))
        functions = [top, calls_another, ew.jit(plain), Model().predict, program.compile(), ew.sum]
        if way == "joblib":
            functions += [ew.jit(lambda y: y + x), ew.jit(ew.grad(plain)), lambda y: top(y)]
        tasks = [(fn, given) for fn in functions for given in (x, ew.asarray(x))]
        wanted = [call(*task) for task in tasks]
        if way == "joblib":
            import joblib
            found = joblib.Parallel(2)(joblib.delayed(call)(*task) for task in tasks)
        elif way == "futures":
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                found = list(pool.map(call, *zip(*tasks)))
        elif way == "fork":
            warnings.simplefilter("ignore")
            with multiprocessing.get_context("fork").Pool(1) as pool:
                for task in tasks:
                    try:
                        pool.apply_async(call, task).get(120)
                    except ew.BackendError as error:
                        assert "spawn" in error.hint
                    else:
                        sys.exit("a forked worker ran XLA")
            sys.exit()
        else:
            with multiprocessing.get_context(way).Pool(1) as pool:
                found = pool.starmap(call, tasks)
        for a, b in zip(found, wanted, strict=True):
            assert type(a) is type(b) and a.tolist() == b.tolist()
"""


@pytest.mark.parametrize("way", ["spawn", "forkserver", "futures", "fork", "joblib"])
def test_functions_and_programs_reach_workers(way, tmp_path):
    (script := tmp_path / "workers.py").write_text(textwrap.dedent(WORKERS))
    done = subprocess.run([sys.executable, script, way], capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()


EXITS = """
    import atexit, itertools, queue, sys, threading, time
    import numpy as np

    # This runs after any handler of edgewise's, and needs a daemon thread.
    requests = queue.Queue()
    atexit.register(lambda: (requests.put(1), requests.join(), print("served")))
    import edgewise as ew

    x, is_ready = np.eye(300, dtype=np.float32), threading.Event()
    best = ew.jit(lambda x: (x @ x).argmax(1))
    spin = ew.jit(lambda x, n: ew.while_loop(
        lambda s: s[0] != n, lambda s: (s[0] + 2, np.sin(s[1] + 1)), (ew.asarray(0), x)
    )[1])

    def serve():
        requests.get(), best(x), requests.task_done()

    def calls():
        while True:
            best(x), best(ew.asarray(x)).tolist(), is_ready.set()

    def first_call():
        is_ready.set(), calls()

    def compiles():
        for n in itertools.count(2):
            ew.jit(lambda x: np.sort(np.tanh(x @ x.T), 1).cumsum(0))(x[:n]), is_ready.set()

    def endless():
        spin(x, 2), is_ready.set(), spin(x, 1)

    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(4)

    def late():
        # The call outlasts our patience, and returns while Python is shutting down.
        spin(x, 2)
        start = time.monotonic()
        spin(x, 400)
        sys.slow = Slow()
        is_ready.set(), spin(x, 400 * int(1 + 3 / (time.monotonic() - start)))

    for target in (serve, globals()[sys.argv[1]]):
        threading.Thread(target=target, daemon=True).start()
    is_ready.wait()
    time.sleep(float(sys.argv[2]))
    sys.exit(7)
"""


@pytest.mark.parametrize("work", ["calls", "first_call", "compiles", "endless", "late"])
@pytest.mark.parametrize("delay", [0.01, 0.15, 0.4])
def test_a_daemon_thread_at_exit(work, delay):
    done = in_child(EXITS, work, delay)
    assert (done.stdout, done.stderr, done.returncode) == ("served\n", "", 7)
