"""Shows what XLA's GPU compiler makes of a module. Given a card's description, it needs no card."""

import contextlib
import functools
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from edgewise.ir.errors import BackendError
from edgewise.runtime import devices, startup


class Card(NamedTuple):
    model: str
    capability: tuple[int, int]
    cores: int
    fpus_per_core: int
    threads_per_core: int
    clock_ghz: float
    shared_kib: tuple[int, int]
    """The most for a block, and what a core has."""
    l2_mib: int
    memory_gib: int
    gigabytes_per_second: int

    def as_target_config(self) -> str:
        return f"""
        gpu_device_info {{
          cuda_compute_capability {{ major: {self.capability[0]} minor: {self.capability[1]} }}
          core_count: {self.cores} fpus_per_core: {self.fpus_per_core}
          clock_rate_ghz: {self.clock_ghz}
          threads_per_warp: 32 threads_per_block_limit: 1024
          threads_per_core_limit: {self.threads_per_core}
          thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
          block_dim_limit_x: {2**31 - 1} block_dim_limit_y: 65535 block_dim_limit_z: 65535
          registers_per_block_limit: 65536 registers_per_core_limit: 65536
          shared_memory_per_block: {48 << 10}
          shared_memory_per_block_optin: {self.shared_kib[0] << 10}
          shared_memory_per_core: {self.shared_kib[1] << 10}
          l2_cache_size: {self.l2_mib << 20} device_memory_size: {self.memory_gib << 30}
          memory_bandwidth: {self.gigabytes_per_second * 10**9}
        }}
        platform_name: "CUDA"
        dnn_version_info {{ major: 9 minor: 10 }}
        device_description_str: "{self.model}"
        """


CARDS = {
    "h100": Card("NVIDIA H100", (9, 0), 132, 128, 2048, 1.98, (227, 228), 50, 79, 3352),
    # The oldest architecture that CUDA 13 takes. It has no bfloat16, and XLA uses no Triton on it.
    "t4": Card("Tesla T4", (7, 5), 40, 64, 1024, 1.59, (64, 64), 4, 15, 320),
}

_WITHOUT_A_CARD = [("xla_gpu_autotune_level", 0), ("xla_gpu_enable_cub_radix_sort", False)]
"""XLA would time its choices on the card, and ask it how much memory CUB's sort needs."""
_SKIP_CHECK = "JAX_SKIP_CUDA_CONSTRAINTS_CHECK"


class Listing(NamedTuple):
    hlo: Any
    """jaxlib's module, after XLA's optimizations."""
    ptx: str
    """The kernels that XLA wrote. Those of cuBLAS and cuDNN are not among them."""


@functools.cache
def _described(card: str) -> Any:
    """A device that can only be compiled for."""
    from jax.experimental import topologies

    def find() -> Any:
        config = CARDS[card].as_target_config()
        return topologies.get_topology_desc("", "cuda", topology="1x1x1", target_config=config)

    if not (plugins := startup.cuda_plugins()):
        raise BackendError(
            "compiling for a GPU needs JAX's CUDA plugin, which is not installed",
            'on Linux, pip install ".[cuda-compiler]"; it needs no GPU',
        )
    devices.available()
    with contextlib.suppress(NotImplementedError):
        return find().devices[0]
    # Without a driver or cuDNN the plugin has not registered, though its compiler needs neither.
    os.environ[_SKIP_CHECK] = "1"
    try:
        plugins[0].load().initialize()
    finally:
        del os.environ[_SKIP_CHECK]
    return find().devices[0]


def compile_listing(module: Any, target: devices.Device | str) -> Listing:
    """Compiles an MLIR module for a GPU of this machine, or for one of `CARDS`."""
    import jax
    from jax.extend.backend import get_compile_options

    from edgewise.runtime import xla
    from edgewise.runtime.jaxlib_private import DeviceList

    handle = _described(target) if isinstance(target, str) else devices.handle(target)
    options = get_compile_options(1, 1)
    with tempfile.TemporaryDirectory() as folder:
        dump = [("xla_dump_to", folder), ("xla_dump_emitter_re", "ptx")]
        options.env_option_overrides = dump + _WITHOUT_A_CARD * isinstance(target, str)
        try:
            compiled = handle.client.compile(module, DeviceList((handle,)), options)
        except jax.errors.JaxRuntimeError as error:
            raise xla.explain(error) from None
        ptx = "".join(path.read_text() for path in sorted(Path(folder).glob("*.ptx")))
    return Listing(compiled.hlo_modules()[0], ptx)
