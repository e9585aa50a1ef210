"""Brings a function to its simplest form."""

from edgewise.ir.core import Function
from edgewise.passes.canonicalize.narrow_sorts import narrow_sorts
from edgewise.passes.canonicalize.prune_regions import prune_regions
from edgewise.passes.canonicalize.share_reductions import count_pairable, share_reductions
from edgewise.passes.canonicalize.simplify import simplify


def canonicalize(function: Function) -> Function:
    # Rules see what rules build, and operands are final before their users are visited, so one
    # sweep reaches their fixed point. Sharing a reduction can make common code, and that more to
    # share; each round that changes anything leaves fewer reductions.
    function = simplify(function)
    while (pruned := prune_regions(function)) is not function:
        function = simplify(pruned)
    while (narrowed := narrow_sorts(function)) is not function:  # Each leaves fewer sorts.
        function = simplify(narrowed)
    while count_pairable(shared := share_reductions(function)) < count_pairable(function):
        function = simplify(shared)
    return function
