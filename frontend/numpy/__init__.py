"""The array API's and NumPy's functions that are built from the core's, one file to a family.

Importing a family makes its functions answer for NumPy's.
"""

from edgewise.frontend.numpy import (
    applying,
    choosing,
    counting,
    cumulative,
    fourier,
    grids,
    inspection,
    integers,
    joining,
    padding,
    quantiles,
    repeating,
    searching,
    signals,
    statistics,
    ufuncs,
)
from edgewise.frontend.numpy.elementwise import elementary, floats
from edgewise.frontend.numpy.linalg import einsum, matrices, norms, solving

ufuncs.register()
