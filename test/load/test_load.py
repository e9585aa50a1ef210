"""The loads of test_scale.py at their full sizes, each in a process of its own. Prints figures."""

import json
import sys
from pathlib import Path

import pytest
from workloads import THREADS, in_child

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

PRELUDE = f"""
    import json, logging, re, sys, time
    import numpy as np
    import edgewise as ew
    sys.path.insert(0, {str(Path(__file__).parents[1])!r})
    import workloads

    def mebibytes(field):
        return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
"""

CHAIN = """
    way, rows = getattr(workloads, sys.argv[1]), []
    way(workloads.arithmetic, 10)
    for count in map(int, sys.argv[2:]):
        texts, start = [], time.process_time()
        calls = workloads.calls_in(lambda: texts.append(way(workloads.arithmetic, count)))
        seconds, peak = round(time.process_time() - start, 1), round(mebibytes("VmHWM"))
        rows.append({"calls": calls, "peak MiB": peak, "CPU s, while counting": seconds})
        assert texts.pop().count("tanh ") >= count // 2
        workloads.blocks()
    print(json.dumps(rows))
"""

# The growth is counted from the end of a first stretch, in which the caches fill.
RUN = """
    logging.disable(logging.WARNING)
    ways = [workloads.doublers()[name] for name in sys.argv[1].split(",")]
    filled, total = map(int, sys.argv[3:])
    same = [np.ones(8, np.float32), ew.ones(8, "float32")]
    for turn in range(total):
        if turn == filled:
            before = mebibytes("VmRSS"), workloads.blocks()
        x = same[turn % 2] if sys.argv[2] == "warm" else np.ones(turn, np.float32)
        y = ways[turn % len(ways)](x)
        assert turn % 101 or y.tolist() == [2] * len(x)
    grown = mebibytes("VmRSS") - before[0], workloads.blocks() - before[1]
    figures = round(grown[0], 1), grown[1], round(mebibytes("VmHWM")), round(time.process_time())
    print(json.dumps(dict(zip(["more MiB", "more blocks", "peak MiB", "CPU s"], figures))))
"""


def measured(script, *args):
    done = in_child(PRELUDE + script, *args)
    assert done.returncode == 0, done.stderr
    print("\n", *args, done.stdout.strip(), end=" ")
    return json.loads(done.stdout)


@pytest.mark.parametrize("way", ["lowered", "differentiated", "printed_and_parsed"])
def test_work_and_memory_grow_linearly_to_100_000_ops(way):
    small, middle, large = measured(CHAIN, way, 10_000, 30_000, 100_000)
    assert large["calls"] <= 10.1 * small["calls"]
    # Slopes, since the process starts with free memory. A square would make the second 3.25 times
    # the first; tables that grow by doubling make it somewhat more than 1.
    early = (middle["peak MiB"] - small["peak MiB"]) / 20_000
    assert (large["peak MiB"] - middle["peak MiB"]) / 70_000 <= 1.5 * early


@pytest.mark.parametrize("way", ["jit", "eager", "program"])
def test_a_million_warm_calls(way):
    grown = measured(RUN, way, "warm", 10_000, 1_000_000)
    assert grown["more MiB"] < 4 and grown["more blocks"] < 1000


def test_two_thousand_shapes():
    grown = measured(RUN, "jit,eager,program", "shapes", 1100, 2000)
    assert grown["more MiB"] < 16 and grown["more blocks"] < 900


def test_eight_threads():
    done = in_child(THREADS, 500)
    assert done.stdout == "28\n", done.stderr
