"""The peak memory of a deep model's gradient, with and without `remat`. Prints figures."""

import json
import sys

import pytest
from workloads import PEAK, in_child

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

GRADIENT = f"""{PEAK}
    import json, sys
    import numpy as np
    import edgewise as ew

    def normal(*shape):
        return ew.asarray(rng.standard_normal(shape, np.float32) / np.float32(2 * shape[0]) ** 0.5)

    def block(h, up, down):
        return h + np.tanh(h @ up) @ down

    def loss(weights, h):
        for up, down in weights:
            h = (ew.remat(block) if sys.argv[1] == "remat" else block)(h, up, down)
        return (h * h).mean()

    rng, found = np.random.default_rng(0), []
    weights, x = [(normal(256, 1024), normal(1024, 256)) for _ in range(32)], normal(4096, 256)
    gradient = ew.jit(ew.grad(loss))
    gradient.precompile(weights, x)
    used = peak(lambda: found.append(np.asarray(gradient(weights, x)[0][0])))
    print(json.dumps([used, float(np.linalg.norm(found[0]))]))
"""


def test_a_deep_model_takes_under_half_the_memory():
    def run(kind):
        done = in_child(GRADIENT, kind)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    (plain, want), (lean, got) = run("plain"), run("remat")
    print(f"\nthe gradient takes {plain} MiB, and {lean} with remat")
    assert lean < plain / 2 and got == pytest.approx(want, rel=1e-5)
