"""Joins the stages: targets, compiling, `jit`, `Program`, device arrays and file formats."""

from edgewise.driver.eager import evaluate
from edgewise.frontend.core.table import table
from edgewise.runtime.shutdown import park_threads_at_exit

table.evaluate = evaluate
park_threads_at_exit()
