"""The JSON that tells a caller what a module takes, gives and requires."""

import json
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

from edgewise.frontend.core import trees
from edgewise.frontend.core.trees import Structure
from edgewise.ir.constraints import Constraint
from edgewise.ir.core import Function
from edgewise.ir.errors import fill
from edgewise.ir.location import Location
from edgewise.ir.types import TensorType
from edgewise.passes.legalize.thread_status import Failure
from edgewise.passes.transforms.specialize import names_of

FORMAT = "edgewise program"
VERSION = 2
"""Goes up when an older reader would misread a file. Readers ignore keys that they do not know.

2 adds dataclasses and unsaved values to the nesting. A file without those is written as 1.
"""

_STATUS = (
    "The last result is int64[3]: [code, a, b]. Code 0 means success. Any other is the code of the "
    "first check that failed, with a for {0} and b for {1} in its message, and then the other "
    "results mean nothing."
)


class Contents(NamedTuple):
    function: Function
    arguments: Mapping[str, Structure]
    results: Structure


def describe(contents: Contents, failures: Sequence[Failure]) -> dict[str, Any]:
    function = contents.function
    names = trees.leaf_names(contents.results, "result")
    checks = [
        {"code": code, "error": x.error, "message": x.message, "location": _place(x.location)}
        for code, x in enumerate(failures, 1)
    ]
    return {
        "format": FORMAT,
        "version": 1,
        "written_by": f"edgewise {metadata.version('edgewise')}",
        "name": function.name,
        "entry": "main",
        "arguments": [_tensor(x.name, x.type) for x in function.params],
        "results": list(map(_tensor, names, function.result_types)),
        "dimensions": sorted(names_of(function)),
        "constraints": list(map(_constraint, function.constraints)),
        "status": {"result": len(names), "meaning": _STATUS, "checks": checks} if checks else None,
    }


def to_json(manifest: Mapping[str, Any]) -> bytes:
    return json.dumps(manifest, indent=1, allow_nan=False).encode() + b"\n"


def _tensor(name: str, type: TensorType) -> dict[str, Any]:
    shape = [dim if isinstance(dim, int) else str(dim) for dim in type.shape]
    return {"name": name, "dtype": type.dtype.name, "shape": shape}


def _constraint(constraint: Constraint) -> dict[str, Any]:
    return {
        "require": str(constraint),
        "error": constraint.error,
        "message": fill(constraint.message, constraint.sizes),
        "location": _place(constraint.location),
    }


def _place(location: Location | None) -> str | None:
    return str(location.without_folder()) if location else None
