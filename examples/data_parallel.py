"""Trains a classifier with each batch spread over all devices, of one process or of several.

JAX_NUM_CPU_DEVICES=4 python examples/data_parallel.py

for n in 0 1; do
  python examples/data_parallel.py --coordinator 127.0.0.1:7531 --processes 2 --process $n &
done; wait
"""

import argparse

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import edgewise as ew

FEATURES, HIDDEN, CLASSES, BATCH = 32, 128, 10, 480


def loss(params, x, labels):
    logits = ew.relu(x @ params["hidden"]) @ params["out"]
    return -ew.take_along_axis(ew.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--coordinator", help="HOST:PORT of process 0")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--process", type=int, default=0)
    options = parser.parse_args()
    if options.coordinator:
        jax.distributed.initialize(
            options.coordinator,
            options.processes,
            options.process,
            coordinator_bind_address=options.coordinator,
            cluster_detection_method="deactivate",
        )
    rows = NamedSharding(Mesh(np.array(jax.devices()), ("batch",)), PartitionSpec("batch"))
    optimizer = ew.optim.Adamax(0.02, global_clipnorm=1.0)

    @ew.jit(donate_argnames=("params", "state"), in_shardings=(None, None, rows, rows))
    def step(params, state, x, labels):
        return optimizer.minimize(loss, params, state, x, labels)

    # Every process draws the same numbers, and each of its devices takes its own rows.
    rng = np.random.default_rng(0)
    teacher = rng.standard_normal((FEATURES, CLASSES), np.float32)
    params = {
        "hidden": rng.standard_normal((FEATURES, HIDDEN), np.float32) / FEATURES**0.5,
        "out": rng.standard_normal((HIDDEN, CLASSES), np.float32) / HIDDEN**0.5,
    }
    state = optimizer.init(params)
    if options.process == 0:
        print(f"{jax.device_count()} devices in {jax.process_count()} processes")
    for number in range(1, options.steps + 1):
        x = rng.standard_normal((BATCH, FEATURES), np.float32)
        params, state, current = step(params, state, x, (x @ teacher).argmax(1))
        if options.process == 0 and number % max(options.steps // 10, 1) == 0:
            print(f"step {number:4}  loss {current:.4f}")


if __name__ == "__main__":
    main()
