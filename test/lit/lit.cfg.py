"""Runs the RUN lines of each .ewir, .mlir and .py file below, with `edgewise` and `FileCheck`."""

import os
import sysconfig
from pathlib import Path

import lit.formats

config = globals()["config"]
here = Path(__file__).parent

config.name = "edgewise"
config.test_format = lit.formats.ShTest()
config.suffixes = [".ewir", ".mlir", ".py"]
config.excludes = ["lit.cfg.py"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parent.parent / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
config.environment["EDGEWISE_CACHE"] = "off"
config.environment["OMP_NUM_THREADS"] = "1"  # Idle BLAS threads spin as each process starts.
config.substitutions.append(("FileCheck", "filecheck"))
