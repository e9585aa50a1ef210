"""Reads the user's Python: runs it on tracers, with hooks where NumPy offers none."""

from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.core.table import table

table.adapt = adapted
