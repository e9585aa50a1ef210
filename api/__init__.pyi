# The public names. `__init__.py` reads this file, and imports each name at its first use.
# fmt: off
from . import (
    debug as debug, math as math, nn as nn, optim as optim, random as random, testing as testing,
    tree as tree,
)
from .driver.array import asarray as asarray
from .driver.custom_derivatives import custom_jvp as custom_jvp, custom_vjp as custom_vjp
from .driver.dlpack import from_dlpack as from_dlpack
from .driver.formats.checkpoints import load as load, save as save
from .driver.gradients import grad as grad, value_and_grad as value_and_grad, vjp as vjp
from .driver.from_jax import from_jax as from_jax
from .driver.imported import import_stablehlo as import_stablehlo
from .driver.in_jax import to_jax as to_jax
from .driver.in_torch import to_torch as to_torch
from .driver.jacobians import hessian as hessian, jacfwd as jacfwd, jacrev as jacrev, jvp as jvp
from .driver.jit import jit as jit
from .driver.namespace import __array_namespace_info__ as __array_namespace_info__
from .driver.program import (
    Program as Program, load_program as load_program, parse as parse, trace as trace,
)
from .driver.remat import remat as remat
from .driver.spec import Spec as Spec
from .driver.vmap import vmap as vmap
from .frontend.core.array import Array as Array
from .frontend.core.control import (
    cond as cond, scan as scan, stop_gradient as stop_gradient, while_loop as while_loop,
)
from .frontend.numpy.constants import (
    __array_api_version__ as __array_api_version__, bfloat16 as bfloat16, bool as bool,
    complex64 as complex64, complex128 as complex128, e as e, float16 as float16,
    float32 as float32, float64 as float64, inf as inf, int8 as int8, int16 as int16,
    int32 as int32, int64 as int64, nan as nan, newaxis as newaxis, pi as pi, uint8 as uint8,
    uint16 as uint16, uint32 as uint32, uint64 as uint64,
)
from .frontend.numpy.creation import (
    arange as arange, astype as astype, empty as empty, empty_like as empty_like, full as full,
    full_like as full_like, ones as ones, ones_like as ones_like, zeros as zeros,
    zeros_like as zeros_like,
)
from .frontend.numpy.cumulative import (
    cumprod as cumprod, cumsum as cumsum, cumulative_prod as cumulative_prod,
    cumulative_sum as cumulative_sum, diff as diff,
)
from .frontend.numpy.data_dependent import (
    flatnonzero as flatnonzero, nonzero as nonzero, unique_all as unique_all,
    unique_counts as unique_counts, unique_inverse as unique_inverse,
    unique_values as unique_values,
)
from .frontend.numpy.elementwise.arithmetic import (
    abs as abs, add as add, atan2 as atan2, ceil as ceil, conj as conj, cos as cos,
    divide as divide, exp as exp, expm1 as expm1, floor as floor, floor_divide as floor_divide,
    imag as imag, log as log, log1p as log1p, maximum as maximum, minimum as minimum,
    multiply as multiply, negative as negative, positive as positive, pow as pow, real as real,
    reciprocal as reciprocal, remainder as remainder, round as round, sign as sign, sin as sin,
    sqrt as sqrt, square as square, subtract as subtract, tanh as tanh,
)
from .frontend.numpy.elementwise.clipping import (
    clip as clip, clip_by_value as clip_by_value, relu as relu, relu6 as relu6,
    saturate_cast as saturate_cast,
)
from .frontend.numpy.elementwise.elementary import (
    acos as acos, acosh as acosh, angle as angle, asin as asin, asinh as asinh, atan as atan,
    atanh as atanh, cosh as cosh, hypot as hypot, log2 as log2, log10 as log10,
    logaddexp as logaddexp, sinh as sinh, tan as tan,
)
from .frontend.numpy.elementwise.floats import (
    copysign as copysign, nextafter as nextafter, signbit as signbit, trunc as trunc,
)
from .frontend.numpy.elementwise.logic import (
    bitwise_and as bitwise_and, bitwise_invert as bitwise_invert,
    bitwise_left_shift as bitwise_left_shift, bitwise_or as bitwise_or,
    bitwise_right_shift as bitwise_right_shift, bitwise_xor as bitwise_xor, equal as equal,
    greater as greater, greater_equal as greater_equal, isfinite as isfinite, isinf as isinf,
    isnan as isnan, less as less, less_equal as less_equal, logical_and as logical_and,
    logical_not as logical_not, logical_or as logical_or, logical_xor as logical_xor,
    not_equal as not_equal, where as where,
)
from .frontend.numpy.grids import linspace as linspace, meshgrid as meshgrid
from .frontend.numpy.indexing.reading import (
    one_hot as one_hot, take as take, take_along_axis as take_along_axis,
)
from .frontend.numpy.inspection import (
    broadcast_shapes as broadcast_shapes, can_cast as can_cast, finfo as finfo, iinfo as iinfo,
    isdtype as isdtype, result_type as result_type,
)
from .frontend.numpy.joining import (
    broadcast_arrays as broadcast_arrays, split as split, unstack as unstack,
)
from .frontend.numpy.layout import (
    broadcast_to as broadcast_to, concat as concat, expand_dims as expand_dims, flip as flip,
    matrix_transpose as matrix_transpose, moveaxis as moveaxis, permute_dims as permute_dims,
    ravel as ravel, reshape as reshape, squeeze as squeeze, stack as stack, swapaxes as swapaxes,
    transpose as transpose,
)
from .frontend.numpy.linalg.einsum import einsum as einsum
from .frontend.numpy.linalg.matrices import eye as eye, tril as tril, triu as triu
from .frontend.numpy.linalg.norms import norm as norm
from .frontend.numpy.linalg.products import (
    dot as dot, matmul as matmul, outer as outer, tensordot as tensordot, vecdot as vecdot,
)
from .frontend.numpy.ordering import (
    argmax as argmax, argmin as argmin, argsort as argsort, max_with_index as max_with_index,
    min_with_index as min_with_index, nanargmax as nanargmax, nanargmin as nanargmin, sort as sort,
    top_k as top_k,
)
from .frontend.numpy.padding import pad as pad
from .frontend.numpy.reductions import (
    all as all, any as any, count_nonzero as count_nonzero, max as max, mean as mean, min as min,
    prod as prod, reduce as reduce, sum as sum,
)
from .frontend.numpy.repeating import repeat as repeat, roll as roll, tile as tile
from .frontend.numpy.searching import isin as isin, searchsorted as searchsorted
from .frontend.numpy.statistics import std as std, var as var
from .frontend.numpy.training.estimators import straight_through as straight_through
from .frontend.numpy.training.norm_clipping import (
    clip_by_global_norm as clip_by_global_norm, clip_by_norm as clip_by_norm,
)
from .frontend.numpy.training.optimizer import adamax as adamax
from .frontend.numpy.training.sparse_rows import IndexedSlices as IndexedSlices
from .ir.errors import (
    BackendError as BackendError, BoundsError as BoundsError, CheckError as CheckError,
    DTypeError as DTypeError,
    EdgewiseError as EdgewiseError, GradientError as GradientError, NumericsError as NumericsError,
    ParseError as ParseError, ShapeError as ShapeError, TraceError as TraceError,
)
from .runtime.memory import set_memory_limits as set_memory_limits

__version__: str
