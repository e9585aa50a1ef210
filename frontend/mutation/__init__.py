"""Views, and writes in place, as NumPy has them."""

from edgewise.frontend.core.table import table
from edgewise.frontend.mutation.meanings import with_meaning
from edgewise.frontend.mutation.sharing import hand_out
from edgewise.frontend.mutation.tracer import MutableTracer

table.mutable, table.hand_out, table.with_meaning = MutableTracer, hand_out, with_meaning
