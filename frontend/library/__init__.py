"""The array API's and NumPy's functions that are built from the core's, one file to a family.

Importing a family makes its functions answer for NumPy's.
"""

from edgewise.frontend.library import (
    applying,
    choosing,
    counting,
    cumulative,
    einsum,
    elementary,
    floats,
    fourier,
    grids,
    inspection,
    integers,
    joining,
    matrices,
    norms,
    padding,
    quantiles,
    repeating,
    searching,
    signals,
    solving,
    statistics,
    ufuncs,
)

ufuncs.register()
