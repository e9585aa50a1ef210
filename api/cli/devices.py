"""List the devices and the backends.

example:
  edgewise devices
"""

import argparse

from edgewise.driver.backends import BACKENDS, find_backend
from edgewise.runtime import devices, startup
from edgewise.runtime.devices import Device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def main(options: argparse.Namespace) -> None:
    default = devices.default_device()
    for device, model in devices.available().items():
        print(f"{device!s:8}{model}{' (default)' * (device == default)}")
    if Device("gpu") not in devices.available() and startup.cuda_plugins():
        why = startup.missing("gpu")
        print(f"{'gpu':8}{why.message}\n{'':8}hint: {why.hint}")
    chosen = find_backend(None).name
    print("backends:", ", ".join(name + " (default)" * (name == chosen) for name in BACKENDS))
    devices.handle(default)  # EDGEWISE_DEVICE may name one that is not there.
