"""A backend that compiles for a card, checks the PTX, and runs the optimized HLO with NumPy."""

import contextlib
import os
from unittest import mock

import numpy as np
from gpu import evaluate, hlo, ptx
from gpu.elementwise import is_float

from edgewise.driver import backends
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import GPU, compile_for
from edgewise.runtime.gpu_compiler import compile_listing

NARROW = [hlo.DTYPES[name] for name in ("f16", "bf16", "f32", "c64")]


class Compiled:
    def __init__(self, function, card, donated=(), target=GPU, convention=None):
        self.card = card
        self.module = compile_for(function, target, convention or Convention(donated, "gpu"))
        listing = compile_listing(self.module.mlir(), card)
        self.hlo, self.ptx = hlo.Module(listing.hlo), listing.ptx

    def faults(self):
        """What would make a card's answer another than the HLO's, or differ from run to run."""
        found = list(ptx.faults(self.ptx, self.hlo, self.card))
        for x in self.hlo.entry.walk():
            if x.opcode in ("divide", "sqrt", "rsqrt") and x.shape.dtype in NARROW:
                found.append(f"{x.name} is approximate")  # Also beside a function that may be.
            if x.opcode == "scatter" and not x.attrs.get("unique_indices"):
                combines = x.called()[0].root.opcode != "parameter"
                if combines and (is_float(x.shape.dtype) or x.shape.dtype.kind == "c"):
                    found.append(f"{x.name} combines floats in any order")
        return found

    def run(self, buffers):
        with np.errstate(all="ignore"):
            results = evaluate.run(self.hlo.entry, list(map(np.asarray, buffers)))
        results = results if isinstance(results, tuple) else [results]
        return [np.array(x, order="C") for x in results]


def backend_for(card, executable=lambda function, compiled: compiled):
    def build(function, target, device, donated, offered):
        compiled = Compiled(function, card, donated)
        assert not (faults := compiled.faults()), "\n".join(faults)
        return backends.Built(executable(function, compiled), compiled.module.failures)

    return backends.Backend(card, build, takes_named_dims=False)


@contextlib.contextmanager
def by_default(backend):
    with (
        mock.patch.dict(backends.BACKENDS, {backend.name: backend}),
        mock.patch.dict(os.environ, EDGEWISE_BACKEND=backend.name),
    ):
        yield
