"""Run twice at once by test_sharding.py: PORT PROCESS FOLDER."""

import sys

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import edgewise as ew

port, process, folder = sys.argv[1:]
address = f"127.0.0.1:{port}"
jax.distributed.initialize(
    address,
    2,
    int(process),
    coordinator_bind_address=address,
    cluster_detection_method="deactivate",
)
rows = NamedSharding(Mesh(np.array(jax.devices()), ("d",)), P("d"))

data = np.zeros(40000, np.float32)
data[[25000, 39000]] = np.nan
x = ew.asarray(data, device=rows)
assert ew.argmax(x).item() == 25000
assert ew.top_k(x, 3)[1].tolist() == [25000, 39000, 0]

# Only the last device, in the second process, holds the bad index.
indices = ew.asarray(np.array([0, 1, 2, 77]), device=rows)
with pytest.raises(ew.BoundsError, match="index 77"):
    ew.take(np.arange(5.0), indices)
with pytest.raises(ew.BackendError, match="other processes"):
    np.asarray(x)

ew.save(f"{folder}/{process}", {"x": x})
assert ew.argmax(ew.load(f"{folder}/{process}", {"x": x})["x"]).item() == 25000

# A process that cannot write does not keep the other from gathering.
if int(process) == 0:
    ew.save(f"{folder}/both", [x, x])
    assert ew.argmax(ew.load(f"{folder}/both")[1]).item() == 25000
else:
    with pytest.raises(FileNotFoundError):
        ew.save(f"{folder}/nowhere/both", [x, x])
print("done")
