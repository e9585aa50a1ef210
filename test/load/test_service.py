"""The service of examples/serve.py under long traffic, in a process of its own. Prints figures."""

import json
import sys
from pathlib import Path

import pytest
from workloads import in_child

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

ROOT = Path(__file__).parents[2]

# Each turn has every shape, as NumPy's arrays and then partly or wholly as Arrays. The growth is
# counted from the end of a first stretch, in which the threads' heaps fill.
TRAFFIC = """
    import itertools, json, re, sys, time
    sys.path[:0] = sys.argv[1:3]
    import minilm, serve, workloads
    import numpy as np
    import edgewise as ew
    from examples.tiny_models import checkpoint
    from pytorch.cases import TINY_BERT

    BATCH, LENGTH, K, THREADS, TURN = 8, 16, 3, 4, 1000
    filled, total = map(int, sys.argv[3:])
    params, heads = minilm.from_checkpoint(checkpoint("bert")), TINY_BERT["num_attention_heads"]
    rng = np.random.default_rng(0)

    def mebibytes():
        return int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

    def texts(batch, length):
        tokens = rng.integers(TINY_BERT["vocab_size"], size=(batch, length))
        return tokens, np.arange(length) < rng.integers(1, length + 1, (batch, 1))

    def request(i):
        tokens, mask = batches[i]
        kind = rng.integers(4)
        return ew.asarray(tokens) if kind < 2 else tokens, ew.asarray(mask) if kind < 1 else mask

    indexed = [texts(BATCH, LENGTH) for _ in range(64)]
    batches = [texts(*x) for x in itertools.product(range(1, BATCH + 1), range(1, LENGTH + 1))]
    plain = ew.jit(minilm.encode, static_argnames="heads", backend="reference")
    table = np.concatenate([np.asarray(plain(params, *x, heads)) for x in indexed])
    cosines = [np.asarray(plain(params, *x, heads)) @ table.T for x in batches]
    best = [np.sort(x)[:, : -K - 1 : -1] for x in cosines]

    with serve.logged_compiles() as warm_up:
        service = serve.Service(params, heads, BATCH, LENGTH, K)
        service.index(indexed)

    def turn():
        order = rng.permutation(np.arange(TURN) % len(batches))
        answers = serve.serve(service, map(request, order), THREADS)
        for i, ((rows, found), _) in zip(order, answers, strict=True):
            assert np.abs(found - best[i]).max() < 1e-5
            assert np.abs(np.take_along_axis(cosines[i], rows, 1) - best[i]).max() < 1e-5

    with serve.logged_compiles() as late:
        for done in range(0, total, TURN):
            if done == filled:
                before = mebibytes(), workloads.blocks()
            turn()
    print(json.dumps({
        "compiles": len(warm_up),
        "later compiles": late,
        "more MiB": round(mebibytes() - before[0], 1),
        "more blocks": workloads.blocks() - before[1],
        "MiB": round(mebibytes()),
        "CPU s": round(time.process_time()),
    }))
"""


def test_100_000_requests_take_no_compile_and_no_more_memory():
    done = in_child(TRAFFIC, ROOT / "test", ROOT / "examples", 10_000, 100_000)
    assert done.returncode == 0, done.stderr
    print("\n", done.stdout.strip(), end=" ")
    figures = json.loads(done.stdout)
    assert figures["compiles"] > 0 and figures["later compiles"] == []
    assert figures["more MiB"] < 4 and figures["more blocks"] < 1000
