"""Turns what another compiler says about a module into an error about the user's program."""

from __future__ import annotations

import re

from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError


def blame(backend: str, report: str, function: Function) -> BackendError:
    """Names the op whose place the report mentions first. The whole report becomes a note."""
    lines = [line.strip() for line in report.splitlines() if line.strip()] or ["no reason given"]
    cause = next((line for line in lines if re.search(r"error:|ERROR", line)), lines[-1])
    cause = re.split(r"error: |ERROR: ", cause)[-1][:300]
    places = {
        (report.find(f"{op.location.file}{quote}:{op.location.line}:"), op.location)
        for op in function.walk()
        for quote in ("", '"')
        if op.location
    }
    found = [(at, location) for at, location in places if at >= 0]
    location = min(found, key=lambda pair: (pair[0], pair[1].origin))[1] if found else None
    what = (location and location.origin) or function.name
    error = BackendError(f"{backend} cannot run {what}: {cause}", 'use backend="xla"', location)
    error.add_note("\n".join(line[:300] for line in lines[:20]))
    return error
