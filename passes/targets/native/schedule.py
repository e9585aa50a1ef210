"""The kernels that are formed while ops still have their names."""

from collections.abc import Mapping

from edgewise.ir.core import Function
from edgewise.ir.strides import Strides
from edgewise.passes.targets.native.lookups import searches
from edgewise.passes.targets.native.preparing import prepare
from edgewise.passes.targets.native.selection import selections
from edgewise.passes.targets.native.totals import totals

_form = selections | totals | searches


def form_kernels(function: Function, offered: Mapping[int, Strides]) -> Function:
    """Needs a canonical function. `offered` has the strides of the arguments that are NumPy's."""
    while (restated := prepare(function, offered)) is not function:
        function = restated
    return _form(function, offered)
