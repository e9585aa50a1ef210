"""Every use of a name that jaxlib does not promise to keep, apart from MLIR's context."""

from typing import Any

from jaxlib import _jax, xla_client

DeviceList = xla_client.DeviceList
batched_device_put = xla_client.batched_device_put


def array_maker(abstract: Any, sharding: Any) -> Any:
    """Wraps a result of `execute_sharded`, whose type and place are known, as an array."""
    try:
        return xla_client.array_result_handler(abstract, sharding, True, _skip_checks=True)
    except TypeError:  # Newer versions have no checks, which in older ones refuse these arrays.
        return xla_client.array_result_handler(abstract, sharding, True)


def has_nvidia_driver() -> bool:
    from jax._src.hardware_utils import has_visible_nvidia_gpu

    return bool(has_visible_nvidia_gpu())


def cuda_libraries() -> str:
    """The versions of cuDNN and cuBLAS, whose algorithms an executable names by number."""
    from jax._src.lib import cuda_versions as found

    return f"{found.cudnn_get_version()} {found.cublas_get_version()}" if found else ""


def refine_shapes(bytecode: bytes) -> bytes:
    """As `jax.extend.mlir` has it, which would take half a second to import."""
    return _jax.mlir.refine_polymorphic_shapes(bytecode)
