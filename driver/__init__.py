"""Joins the stages: targets, compiling, `jit`, `Program`, device arrays and file formats."""

from edgewise.driver.eager import evaluate
from edgewise.frontend.core.table import table

table.evaluate = evaluate
