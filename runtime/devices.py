"""Names devices, and finds them through jaxlib."""

import functools
import os
import re
from typing import Any, NamedTuple

from edgewise.ir.errors import BackendError
from edgewise.ir.imports import uninterrupted
from edgewise.runtime import forks, startup


class Device(NamedTuple):
    kind: str
    number: int = 0

    def __str__(self) -> str:
        return f"{self.kind}:{self.number}" if self.number else self.kind


CPU = Device("cpu")


def parse_device(spelled: str | Device) -> Device:
    if isinstance(spelled, Device):
        return spelled
    match = re.fullmatch(r"(cpu|gpu)(?::([0-9]{1,4}))?", str(spelled).strip().lower())
    if not match:
        raise BackendError(f"there is no device {spelled!r}", 'use "cpu", "gpu" or "gpu:1"')
    return Device(match[1], int(match[2] or 0))


def default_device() -> Device:
    if named := os.environ.get("EDGEWISE_DEVICE"):
        return parse_device(named)
    if _local("gpu") or not _local("cpu"):
        return Device("gpu")
    startup.warn_of_idle_gpu()
    return CPU


@functools.cache
def _local(kind: str) -> list[Any]:
    if forks.lost_locks:
        raise forks.refusal()
    with uninterrupted():
        import jax

        startup.start()
        try:
            return list(jax.local_devices(backend=kind))
        except (RuntimeError, AssertionError):  # `startup.missing` can say why.
            return []


def available() -> dict[Device, str]:
    """Each device of this process, with its model."""
    return {
        Device(kind, number): str(found.device_kind)
        for kind in ("cpu", "gpu")
        for number, found in enumerate(_local(kind))
    }


def handle(device: Device) -> Any:
    """jaxlib's object for a device."""
    found = _local(device.kind)
    if not found:
        raise startup.missing(device.kind)
    if device.number >= len(found):
        known = ", ".join(map(str, available()))
        raise BackendError(f"there is no device {device}", f"use one of {known}")
    return found[device.number]


def device_of(found: Any) -> Device:
    """The name of one of jaxlib's devices."""
    kind = "cpu" if found.platform == "cpu" else "gpu"
    if found not in _local(kind):
        raise BackendError(
            f"edgewise cannot use the device {found}", "move the array to a CPU or GPU"
        )
    return Device(kind, _local(kind).index(found))
