"""Saves a failing program with its input, and says how to run it."""

import os
import shlex
import tempfile
from contextlib import suppress

import numpy as np

from edgewise.driver.formats import export
from edgewise.driver.formats.export.manifest import Contents
from edgewise.driver.program import from_function
from edgewise.driver.targets import PORTABLE
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.passes.transforms.prints import drop_prints
from edgewise.runtime.files import atomic_write
from edgewise.testing._compare import Arrays, Tolerance
from edgewise.testing._contenders import Contender, reference


def save_reproducer(
    function: Function,
    arrays: Arrays,
    contender: Contender,
    tolerance: Tolerance,
    parent: str | None,
) -> tuple[str, list[str]]:
    """A new folder in `parent`, or among the temporary files, and the commands that use it."""
    if parent is not None:
        os.makedirs(parent, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="edgewise-check-", dir=parent)
    files = [os.path.join(folder, name) for name in ("program.ewx", "inputs.npz")]
    program = from_function(_least(function, arrays, contender, tolerance))
    export.save(
        files[0], Contents(program._function, program._arguments, program._results), PORTABLE
    )
    with atomic_write(files[1]) as file:
        np.savez(file, *arrays)
    run = ["edgewise", "run", *files, "--backend"]
    commands = [[*run, "reference"]]
    if contender.target in (None, contender.device):  # `run` has the device's own schedules.
        commands.append([*run, contender.backend, "--device", contender.device])
    limits = [f"--{name}={x}" for name, x in vars(tolerance).items() if x is not None]
    commands.append(["edgewise", "check", *files, "--backends", contender.backend, *limits])
    return folder, list(map(shlex.join, commands))


def _least(
    function: Function, arrays: Arrays, contender: Contender, tolerance: Tolerance
) -> Function:
    """What an export would hold, unless the fault is in the work on constants which it omits."""
    with suppress(BackendError):
        small = export.essentials(function)
        if not tolerance.agree(reference().run(small, arrays), contender.run(small, arrays)):
            return small
    return drop_prints(function)
