"""Compiles and runs StableHLO through jaxlib's PJRT client."""

from __future__ import annotations

import contextlib
import functools
import logging
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.extend.backend import get_compile_options

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.ir.strides import ADDRESS, Strides
from edgewise.ir.types import TensorType
from edgewise.runtime import devices, forks, memory
from edgewise.runtime.devices import Device
from edgewise.runtime.disk_cache import DiskCache, key_for
from edgewise.runtime.executable import Buffer, Journal, once
from edgewise.runtime.jaxlib_private import (
    DeviceList,
    array_maker,
    batched_device_put,
    cuda_libraries,
)
from edgewise.runtime.native.lending import Address

Failure = jax.errors.JaxRuntimeError

WIDENS_BFLOAT16 = jaxlib.__version__.startswith("0.10.")
"""There, too, `execute` compares only byte sizes, so a bf16 buffer can be read as i16."""


def explain(error: Exception) -> BackendError:
    first_line = str(error).partition("\n")[0]
    if isinstance(error, MemoryError) or re.search("RESOURCE_EXHAUSTED|Out of memory", first_line):
        return memory.exhausted(first_line)
    if re.search(r"deleted or donated|to have 1 shards, got: \[.*\b0\b", first_line):
        return BackendError(
            "an array has lost its data: JAX deleted it, or it was donated to a call that failed",
            "to keep what JAX may delete or donate, use edgewise.asarray(x, copy=True)",
        )
    return BackendError(
        f"XLA failed: {first_line}", "`edgewise dump` shows the module it was given"
    )


@functools.cache
def _sharding(device: Device) -> Any:
    make = getattr(jax.sharding, "make_single_device_sharding", None)
    return (make or jax.sharding.SingleDeviceSharding)(devices.handle(device))


@functools.lru_cache(maxsize=1024)
def _transfer(type: TensorType, device: Device) -> Callable[..., Buffer]:
    """`jax.device_put` without its 20 µs, and without its narrowing of 64-bit types."""
    abstract, sharding = jax.core.ShapedArray(*type), _sharding(device)
    handles = [devices.handle(device)]

    def transfer(array: np.ndarray, copy: bool = True) -> Buffer:
        return batched_device_put(
            abstract, sharding, [array], handles, True, force_copy=copy, enable_x64=True
        )

    return transfer


@functools.lru_cache(maxsize=1024)
def _array_maker(type: TensorType, device: Device) -> Any:
    return array_maker(jax.core.ShapedArray(*type), _sharding(device))


def put(array: np.ndarray, device: Device) -> Buffer:
    """A copy on the device, which later changes to `array` do not reach."""
    if forks.lost_xla:
        raise forks.refusal()
    if device.kind == "cpu" and array.nbytes >= memory.SMALLEST_KEPT:
        memory.require_room(array.nbytes)
    try:
        buffer = _transfer(TensorType(array.shape, array.dtype), device)(array).block_until_ready()
    except (Failure, MemoryError) as error:
        raise explain(error) from None
    if device.kind == "cpu" and array.nbytes >= memory.SMALLEST_IN_HUGE_PAGES:
        memory.use_huge_pages(buffer.unsafe_buffer_pointer(), array.nbytes)
    return buffer


def spare_buffer(key: Hashable, type: TensorType, device: Device) -> Buffer:
    """Memory for a result to be written into: a dead result's from the pool, or else new."""
    if forks.lost_xla:
        raise forks.refusal()
    while (spare := memory.results.take(key)) is not None:
        # The result of a call that failed holds the error, and would pass it on to this call.
        with contextlib.suppress(Failure):
            return spare.block_until_ready()
    try:
        zeros = np.zeros(type.static_shape, type.dtype)
    except MemoryError as error:
        raise explain(error) from None
    return put(zeros, device)


def survives_wide_vectors(function: Function) -> bool:
    """With 512-bit vectors, the arctangent of jaxlib 0.10 and 0.11 returns garbage.

    Complex logarithms and powers hold one too.
    """
    return not any(
        op.kind is ops.atan2 or (op.kind.elementwise and op.result.dtype in dtypes.COMPLEX)
        for op in function.walk()
    )


def compile_module(module: bytes, device: Device, wide_vectors: bool) -> Any:
    if forks.lost_xla:
        raise forks.refusal()
    handle = devices.handle(device)
    options = get_compile_options(1, 1, device_assignment=np.array([[handle.id]]))
    if device.kind == "cpu" and wide_vectors:  # LLVM would stop at 256 bits on any processor.
        options.env_option_overrides = [("xla_cpu_prefer_vector_width", 512)]
    client, cache = handle.client, DiskCache.from_environment()
    target = f"{client.platform_version} {handle.device_kind} {handle.id}"
    versions = [jax.__version__, jaxlib.__version__]
    if device.kind == "gpu":
        versions.append(cuda_libraries())
    key = key_for(module, *versions, target, options.SerializeAsString().hex())
    if (stored := cache.load(key)) is not None:
        with contextlib.suppress(Failure):
            loaded = client.deserialize_executable(stored, DeviceList((handle,)), options)
            logging.getLogger("edgewise").info("took an executable from the disk cache")
            return loaded
    try:
        loaded = client.compile_and_load(module, [handle], options)
    except (Failure, MemoryError) as error:
        raise explain(error) from None
    if cache.enabled:
        with contextlib.suppress(Failure, MemoryError):
            cache.store(key, client.serialize_executable(loaded))
    return loaded


class Launcher:
    """Starts a loaded executable on buffers that are in place, and wraps its results."""

    def __init__(self, loaded: Any, makers: Sequence[Any], cpu_shards: int) -> None:
        """`cpu_shards` counts the CPU devices of this process that run it: they share a memory."""
        # `loaded.execute` would work out each result's type and sharding again at every call.
        self._start, self._makers = loaded.execute_sharded, makers
        # XLA finds that memory is short only later, when it has taken the donated arrays.
        self._needed = 0
        if cpu_shards:
            sizes = loaded.get_compiled_memory_stats()
            fresh = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
            needed = (sizes.temp_size_in_bytes + fresh) * cpu_shards
            self._needed = needed if needed >= memory.SMALLEST_KEPT else 0

    def launch(
        self, buffers: Sequence[Buffer], journal: Journal | None = None, step: int = 0
    ) -> list[Buffer]:
        """It takes two steps of the journal, from `step` on, and repeats none that are there."""
        if forks.lost_xla:
            raise forks.refusal()
        if self._needed and not journal:
            memory.require_room(self._needed)
        if journal is None:
            return self._start(buffers).consume_with_handlers(self._makers)
        started = once(journal, step, self._start, buffers)
        return once(journal, step + 1, started.consume_with_handlers, self._makers)


class XlaExecutable:
    def __init__(
        self,
        loaded: Any,
        device: Device,
        params: Sequence[TensorType],
        results: Sequence[TensorType],
        donated: Collection[int] = (),
        lent: Mapping[int, Strides] = {},
    ) -> None:
        self.loaded = loaded
        self._lent = lent
        self._idle_addresses: list[list[Address]] = []
        self._share_address = functools.partial(_transfer(ADDRESS, device), copy=False)
        makers = [_array_maker(type, device) for type in results]
        self.execute: Callable[..., list[Buffer]]
        self.execute = Launcher(loaded, makers, int(device.kind == "cpu")).launch
        self._transfers = [_transfer(type, device) for type in params]
        self._borrows = [
            device.kind == "cpu" and type.nbytes >= memory.SMALLEST_KEPT and i not in donated
            for i, type in enumerate(params)
        ]

    def retype_results(self, positions: Sequence[int], identity: Any) -> None:
        """Passes these results through `identity`, which takes over their memory as its types."""
        execute = self.execute

        def execute_and_retype(buffers: Sequence[Buffer], journal: Journal | None = None) -> Any:
            results = list(execute(buffers, journal))
            retyped = identity.execute([results[r] for r in positions], journal, 2)
            for r, x in zip(positions, retyped, strict=True):
                results[r] = x
            return results

        self.execute = execute_and_retype

    def run(self, buffers: Sequence[Buffer], journal: Journal | None = None) -> list[Buffer]:
        try:
            if np.ndarray in map(type, buffers):
                return self._run_from_host(list(buffers), journal)
            return self.execute(buffers, journal)
        except (Failure, MemoryError) as error:
            raise explain(error) from None

    def resume(self, journal: Journal) -> list[Buffer]:
        return self.run((), journal)

    def _run_from_host(self, buffers: list[Buffer], journal: Journal | None) -> list[Buffer]:
        """Large NumPy arrays are read where they are, or from the staging pool, so this waits.

        After an interrupt, no block or address is reused. XLA holds each until it is done with it.
        """
        if forks.lost_xla:
            raise forks.refusal()
        blocks, borrowed, addresses = [], bool(self._lent), self._lend(buffers)
        for i, array in enumerate(buffers):
            if type(array) is not np.ndarray:
                continue
            if not self._borrows[i]:
                buffers[i] = self._transfers[i](array.copy())
                continue
            if not memory.is_aligned(array):
                array, block = memory.stage(array)
                blocks.append(block)
            buffers[i], borrowed = self._transfers[i](array, copy=False), True
        results = self.execute(buffers, journal)
        if borrowed and results:
            results[0].block_until_ready()
            for block in blocks:
                memory.unstage(block)
            for address in addresses:
                address.release()
            self._idle_addresses += [addresses] if addresses else []
        return results

    def _lend(self, buffers: list[Buffer]) -> list[Address]:
        """Puts addresses in for the lent arrays."""
        try:
            addresses = self._idle_addresses.pop() if self._lent else []
        except IndexError:
            addresses = [Address(self._share_address) for _ in self._lent]
        for address, (i, strides) in zip(addresses, self._lent.items(), strict=True):
            if buffers[i].strides != strides:  # Kernels would read outside it.
                raise BackendError("an array's strides changed during a call", "leave them alone")
            buffers[i] = address.point_at(buffers[i])
        return addresses

    def hlo(self) -> str:
        """The module after XLA's own optimizations."""
        return str(self.loaded.hlo_modules()[0].to_string())
