"""The array functions, by subject. Importing a module makes its functions answer for NumPy's."""

from edgewise.frontend.core.table import table
from edgewise.frontend.numpy import (
    applying,
    choosing,
    counting,
    fourier,
    inspection,
    integers,
    quantiles,
    repeating,
    signals,
    statistics,
    ufuncs,
)
from edgewise.frontend.numpy.indexing import reading, updates
from edgewise.frontend.numpy.linalg import einsum, norms

table.index, table.at, table.view = reading.index, updates.Updater, integers.view
ufuncs.register()
