"""The array functions, by subject. Importing a module makes its functions answer for NumPy's."""

from edgewise.frontend.core.table import table
from edgewise.frontend.numpy import (
    applying,
    choosing,
    counting,
    data_dependent,
    fourier,
    inspection,
    integers,
    quantiles,
    repeating,
    signals,
    statistics,
    ufuncs,
)
from edgewise.frontend.numpy.indexing import reading, traced_sizes, updates
from edgewise.frontend.numpy.linalg import einsum, norms

table.index, table.at, table.view = reading.index, updates.Updater, integers.view
table.size_of = traced_sizes.size_of
ufuncs.register()
