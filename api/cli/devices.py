"""List the devices and the backends.

example:
  edgewise devices
"""

import argparse

from edgewise.driver.backends import BACKENDS, find_backend
from edgewise.runtime import devices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def main(options: argparse.Namespace) -> None:
    default = devices.default_device()
    for device, model in devices.available().items():
        print(f"{device!s:8}{model}{' (default)' * (device == default)}")
    chosen = find_backend(None).name
    print("backends:", ", ".join(name + " (default)" * (name == chosen) for name in BACKENDS))
    devices.handle(default)  # EDGEWISE_DEVICE may name one that is not there.
