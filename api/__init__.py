"""A small tensor compiler: NumPy programs to StableHLO, with one answer on every backend."""

from edgewise import _standard, math, nn, optim, random, testing
from edgewise._array import asarray
from edgewise._checkpoints import load, save
from edgewise._gradients import grad, value_and_grad, vjp
from edgewise._jax import to_jax
from edgewise._jit import jit
from edgewise._program import Program, load_program, parse, trace
from edgewise._spec import Spec
from edgewise._standard import *  # noqa: F403
from edgewise._vmap import vmap
from edgewise.frontend.array import Array
from edgewise.frontend.clipping import clip, clip_by_value, relu, relu6, saturate_cast
from edgewise.frontend.control import cond, scan, stop_gradient, while_loop
from edgewise.frontend.indexing import one_hot, take, take_along_axis
from edgewise.frontend.norm_clipping import clip_by_global_norm, clip_by_norm
from edgewise.frontend.optimizer import adamax
from edgewise.frontend.ordering import (
    argmax,
    argmin,
    argsort,
    max_with_index,
    min_with_index,
    nanargmax,
    nanargmin,
    sort,
    top_k,
)
from edgewise.frontend.reductions import all, any, max, mean, min, reduce, sum
from edgewise.frontend.slices import IndexedSlices
from edgewise.ir.errors import (
    BackendError,
    BoundsError,
    DTypeError,
    EdgewiseError,
    GradientError,
    NumericsError,
    ParseError,
    ShapeError,
    TraceError,
)
from edgewise.runtime.memory import set_memory_limits

__version__ = "0.1.0"

__all__ = [
    "Array",
    "BackendError",
    "BoundsError",
    "DTypeError",
    "EdgewiseError",
    "GradientError",
    "IndexedSlices",
    "NumericsError",
    "ParseError",
    "Program",
    "ShapeError",
    "Spec",
    "TraceError",
    "adamax",
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "asarray",
    "clip",
    "clip_by_global_norm",
    "clip_by_norm",
    "clip_by_value",
    "cond",
    "grad",
    "jit",
    "load",
    "load_program",
    "math",
    "max",
    "max_with_index",
    "mean",
    "min",
    "min_with_index",
    "nanargmax",
    "nanargmin",
    "nn",
    "one_hot",
    "optim",
    "parse",
    "random",
    "reduce",
    "relu",
    "relu6",
    "saturate_cast",
    "save",
    "scan",
    "set_memory_limits",
    "sort",
    "stop_gradient",
    "sum",
    "take",
    "take_along_axis",
    "testing",
    "to_jax",
    "top_k",
    "trace",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
__all__ += _standard.__all__
