"""Views, and writes in place, as NumPy has them."""

from edgewise.frontend.core.table import table
from edgewise.frontend.mutation.sharing import hand_out
from edgewise.frontend.mutation.tracer import MutableTracer

table.mutable, table.hand_out = MutableTracer, hand_out
