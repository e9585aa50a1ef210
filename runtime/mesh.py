"""Runs one executable on all the devices of a JAX mesh, in this process or in several."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.backend import get_compile_options
from jax.sharding import NamedSharding, PartitionSpec

from edgewise.ir.errors import BackendError, ShapeError
from edgewise.ir.types import TensorType
from edgewise.runtime import forks
from edgewise.runtime.executable import Buffer, Journal
from edgewise.runtime.jaxlib_private import array_maker
from edgewise.runtime.xla import Failure, Launcher, explain


class Sharded(NamedTuple):
    """Where an array is that spans a mesh. It stands where a `Device` does for other arrays."""

    sharding: Any

    def __str__(self) -> str:
        return f"{self.sharding.spec} of mesh {dict(self.sharding.mesh.shape)}"


def check_sharding(sharding: Any, name: str) -> None:
    if not isinstance(sharding, NamedSharding) or not isinstance(sharding.mesh, jax.sharding.Mesh):
        raise BackendError(
            f"the sharding of {name} is a {type(sharding).__name__}",
            "use jax.sharding.NamedSharding(mesh, PartitionSpec(...)), with a mesh of devices",
        )


def check_readable(buffer: Buffer, type: TensorType) -> None:
    if not buffer.is_fully_replicated:
        raise BackendError(
            f"parts of this {type} are in other processes",
            "have every process gather it: asarray(x, device=NamedSharding(mesh, PartitionSpec()))",
        )


def gathered(buffer: Buffer) -> np.ndarray:
    """All of an array, with no copy left behind. Every process that has a part must ask."""
    if not buffer.is_fully_addressable:
        buffer = put(buffer, sharding_for(buffer.sharding.mesh, ()))
    shards = {str(shard.index): shard for shard in buffer.addressable_shards}.values()
    if len(shards) == 1:
        return _on_host(next(iter(shards)).data)
    whole = np.empty(buffer.shape, buffer.dtype)
    for shard in shards:
        whole[shard.index] = _on_host(shard.data)
    return whole


def _on_host(part: Buffer) -> np.ndarray:
    """jax keeps the host's copy for as long as the array that was read, so this reads an alias."""
    try:
        with jax.enable_x64(True):
            alias = jax.make_array_from_single_device_arrays(part.shape, part.sharding, [part])
            return np.asarray(alias.block_until_ready())
    except Failure as error:
        raise explain(error) from None


def layout_of(sharding: Any, type: TensorType, name: str) -> tuple[tuple[int, ...], ...]:
    """For each axis of an array, the numbers of the mesh axes that shard it."""
    check_sharding(sharding, name)
    mesh, spec = sharding.mesh, list(sharding.spec)
    where = f"{name}, {type}, as {Sharded(sharding)}"
    if len(spec) > type.rank or not all(isinstance(entry, str | tuple | None) for entry in spec):
        raise ShapeError(
            f"cannot shard {where}", "give at most one mesh axis, tuple or None for each axis"
        )
    entries = [(entry,) if isinstance(entry, str) else entry or () for entry in spec]
    for axis, entry in enumerate(entries):
        if type.shape[axis] % (count := math.prod(mesh.shape[part] for part in entry)):
            raise ShapeError(
                f"cannot shard {where}: {count} parts do not divide axis {axis}",
                f"pad that axis to a multiple of {count}, or shard another",
            )
    entries += [()] * (type.rank - len(entries))
    return tuple(tuple(map(mesh.axis_names.index, entry)) for entry in entries)


def sharding_for(mesh: Any, layout: Sequence[Sequence[int]]) -> Any:
    entries = [tuple(mesh.axis_names[axis] for axis in entry) or None for entry in layout]
    while entries and entries[-1] is None:
        entries.pop()
    return NamedSharding(mesh, PartitionSpec(*entries))


def put(data: Buffer, sharding: Any, *, copy: bool = False) -> Buffer:
    """Shards `data`, which every process holds whole unless it is sharded already."""
    if forks.lost_xla:
        raise forks.refusal()
    try:
        is_whole = isinstance(data, np.ndarray) or len(data.devices()) == 1
        if not is_whole and data.sharding == sharding and not copy:
            return data
        with jax.enable_x64(True):
            if is_whole:
                host = np.asarray(data)
                return jax.make_array_from_callback(
                    host.shape, sharding, lambda part: np.array(host[part])
                )
            # A move that failed later would take with it what was donated beside it.
            return jax.device_put(data, sharding, may_alias=False).block_until_ready()
    except (Failure, MemoryError) as error:
        raise explain(error) from None


class MeshExecutable:
    def __init__(
        self,
        module: bytes,
        mesh: Any,
        params: Sequence[Any],
        results: Sequence[tuple[TensorType, Any]],
    ) -> None:
        """`params` are shardings, and `results` types with theirs."""
        if forks.lost_xla:
            raise forks.refusal()
        devices = list(mesh.devices.flat)
        options = get_compile_options(1, len(devices), np.array([[d.id for d in devices]]))
        options.executable_build_options.use_spmd_partitioning = True
        options.executable_build_options.use_shardy_partitioner = True
        try:
            self.loaded = devices[0].client.compile_and_load(module, devices, options)
        except Failure as error:
            raise explain(error) from None
        makers = [array_maker(jax.core.ShapedArray(*type), sharding) for type, sharding in results]
        self._is_on_cpu = devices[0].platform == "cpu"
        cpu_shards = len(mesh.local_devices) if self._is_on_cpu else 0
        self._params, self._launch = params, Launcher(self.loaded, makers, cpu_shards).launch

    def run(self, buffers: Sequence[Buffer], journal: Journal | None = None) -> list[Buffer]:
        try:
            results = self._launch(list(map(put, buffers, self._params)), journal)
            # Runs that queue up on CPU devices can take all of XLA's threads. Those then wait in a
            # collective for a device that gets none, until XLA aborts the process.
            if self._is_on_cpu and buffers and results:
                results[0].block_until_ready()
            return results
        except (Failure, MemoryError) as error:
            raise explain(error) from None

    def resume(self, journal: Journal) -> list[Buffer]:
        return self.run((), journal)

    def hlo(self) -> str:
        return str(self.loaded.hlo_modules()[0].to_string())
