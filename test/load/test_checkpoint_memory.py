"""The peak memory of `save` and `load`, for 32 arrays of 32 MiB. Prints figures."""

import json
import os
import sys

import pytest
from workloads import PEAK, in_child

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

COUNT, LARGEST = 32, 32
PEAKS = f"""{PEAK}
    import json, sys
    import jax, numpy as np
    import edgewise as ew

    rows = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), ("d",)), jax.P("d"))
    make = {{
        "NumPy": lambda x: x,
        "transposed": lambda x: x.T,
        "complex": lambda x: x.view(np.complex64),
        "device": ew.asarray,
        "device bfloat16": lambda x: ew.asarray(x.view("bfloat16")),
        "sharded": lambda x: ew.asarray(x, device=rows).block_until_ready(),
    }}[sys.argv[1]]
    ew.save("file", make(np.ones((4, 4), np.float32)))
    ew.load("file")
    tree = [make(np.full((256 * {LARGEST}, 1024), i, np.float32)) for i in range({COUNT})]
    print(json.dumps([peak(lambda: ew.save("file", tree)), peak(lambda: ew.load("file", tree))]))
"""


@pytest.mark.parametrize(
    "kind", ["NumPy", "transposed", "complex", "device", "device bfloat16", "sharded"]
)
def test_one_array_at_a_time(tmp_path, kind):
    # glibc would keep some of the freed parts of sharded arrays, and more in one run than another.
    settings = {"JAX_NUM_CPU_DEVICES": "4", "MALLOC_MMAP_THRESHOLD_": "131072"}
    done = in_child(PEAKS, kind, cwd=tmp_path, env=os.environ | settings)
    (tmp_path / "file").unlink(missing_ok=True)
    assert done.returncode == 0, done.stderr
    saving, loading = json.loads(done.stdout)
    print(f"\n{kind}: save takes {saving} MiB more, and load {loading} MiB")
    assert saving < 8 + (LARGEST if kind == "sharded" else 0)
    assert loading < (COUNT + 3) * LARGEST
