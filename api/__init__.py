"""A small tensor compiler: NumPy programs to StableHLO, with one answer on every backend."""

from edgewise import _standard, math, nn, optim, random, testing
from edgewise._standard import *  # noqa: F403
from edgewise.driver.array import asarray
from edgewise.driver.formats.checkpoints import load, save
from edgewise.driver.gradients import grad, value_and_grad, vjp
from edgewise.driver.in_jax import to_jax
from edgewise.driver.jit import jit
from edgewise.driver.program import Program, load_program, parse, trace
from edgewise.driver.spec import Spec
from edgewise.driver.vmap import vmap
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.control import cond, scan, stop_gradient, while_loop
from edgewise.frontend.numpy.elementwise.clipping import (
    clip,
    clip_by_value,
    relu,
    relu6,
    saturate_cast,
)
from edgewise.frontend.numpy.indexing.reading import one_hot, take, take_along_axis
from edgewise.frontend.numpy.ordering import (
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
from edgewise.frontend.numpy.reductions import all, any, max, mean, min, reduce, sum
from edgewise.frontend.numpy.training.norm_clipping import clip_by_global_norm, clip_by_norm
from edgewise.frontend.numpy.training.optimizer import adamax
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices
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
