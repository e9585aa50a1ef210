"""Makes calls to compile for, from arguments that may be Specs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import is_offered
from edgewise.driver.array import DeviceArray, placement
from edgewise.driver.live import LiveCall
from edgewise.driver.signature import Call, Signature
from edgewise.driver.spec import Spec, types_of
from edgewise.ir.errors import ShapeError, TraceError
from edgewise.runtime.devices import Device


def calls_for(
    signature: Signature,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    device: Callable[[], Device],
) -> tuple[list[Call], list[int]]:
    """Also gives the positions of the Specs, which stand for NumPy's arrays and for Arrays alike.

    The two share an executable unless they are large, and then there is a call for each.
    """
    leaves, structure = signature.flatten(args, kwargs)
    names = signature.leaf_names(structure)
    specs = {i: x for i, x in enumerate(leaves) if isinstance(x, Spec)}
    types = dict(zip(specs, types_of([*specs.values()], [names[i] for i in specs]), strict=True))
    if named := next((names[i] for i, type in types.items() if not type.is_static), None):
        raise ShapeError(
            f"precompile needs a number for each size of {named}",
            "for a dynamic axis, give the largest size that calls will have",
        )
    kinds: list[dict[int, Any]] = [{i: np.empty(x.static_shape, x.dtype) for i, x in types.items()}]
    if any(is_offered(x.size) for x in types.values()):
        kinds.append({i: DeviceArray(None, placement(x, device())) for i, x in types.items()})
    call = Call(signature, structure, leaves, (), (tuple(args), kwargs))
    given = ([kind.get(i, x) for i, x in enumerate(leaves)] for kind in kinds)
    return list(map(call.with_arguments, given)), list(specs)


def without_effects(live: LiveCall, name: str) -> LiveCall:
    if effect := next(iter(live.effects), None):
        live.undo()
        raise TraceError(
            f"{name} {effect.what}, so it cannot be compiled without being called",
            "warm it with a real call, or move that out of the function",
            effect.location,
        )
    if live.failure is not None:
        raise live.failure
    return live
