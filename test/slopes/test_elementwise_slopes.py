"""The derivatives of elementwise functions, over each float type's whole range."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest
from ml_dtypes import finfo
from slopes.jacobians import (
    FLOATS,
    Sweep,
    assert_first_derivatives,
    assert_second_derivatives,
    exp,
    logsumexp,
    ops_of,
    sigmoid,
)
from sweeps import whole_range

from edgewise import nn
from edgewise.frontend.core.table import table
from edgewise.ir.record import OPS


def singles(dtype):
    edge = np.log(float(finfo(dtype).max))
    edges = [edge - 1, edge + 0.5, edge / 2 - 0.5, edge / 2 + 0.3, np.sqrt(2 * edge) - 0.3]
    more = np.array([0, *edges, *np.negative(edges)], dtype)
    return np.concatenate([whole_range(dtype, 40, around=(-1, 1)), more])[:, None]


def pairs(dtype):
    """Every size with every other, each with its neighbours, and masks."""
    sizes, rng = whole_range(dtype, 8), np.random.default_rng(0)
    few = np.concatenate([sizes, np.array([0, 1, 2, -3, 0.3], dtype)])
    grid = np.stack(np.meshgrid(few, few), -1).reshape(-1, 2)
    x = whole_range(dtype, 24).astype(float)
    x = x[abs(x) > 256 * float(finfo(dtype).tiny)]  # Or their difference would be subnormal.
    near = np.stack([x, x * rng.uniform(0.3, 1, len(x))], -1).astype(dtype)
    return np.concatenate([rng.permutation(grid)[:400], near, near[:, ::-1]])


def masked_pairs(dtype):
    x = whole_range(dtype, 8)
    masked = np.stack([x, np.full_like(x, -np.inf)], -1)
    return np.concatenate([pairs(dtype), masked, masked[:, ::-1]])


def powers(dtype):
    """Bases and exponents whose powers are of every size."""
    base, rng = abs(whole_range(dtype, 40, around=[1]).astype(float)), np.random.default_rng(0)
    base = base[base != 1]
    exponent = rng.uniform(-1, 1, len(base)) * finfo(dtype).maxexp / np.log2(base)
    return np.concatenate([pairs(dtype), np.stack([base, exponent], -1).astype(dtype)])


def of(function, definition, points=singles, **options):
    return Sweep(lambda x: function(*x.T), lambda row: definition(*row), points, **options)


def of_complex(function, definition, *more, **options):
    """As a function of the real and the imaginary part, and of `more` real arguments."""

    def parts(x):
        y = function(x[:, 0] + 1j * x[:, 1], *x.T[2:])
        return np.stack([y.real, y.imag], -1)

    def exact_parts(row):
        y = definition(mp.mpc(*row[:2]), *row[2:])
        return y.real, y.imag

    def points(dtype):
        """On a branch cut, mpmath has no signed zero to choose a side by."""
        z = pairs(dtype)[::4]
        z = z[z.all(1) | (abs(z).max(1) < 1)]
        return np.concatenate([z, np.tile(np.array(more, dtype), (len(z), 1))], 1)

    return Sweep(parts, exact_parts, points, ulps=16, jointly=True, dtypes=FLOATS[2:], **options)


def softplus(x):
    return logsumexp(np.array([x, 0]))


def trunc(x):
    return mp.floor(x) if x > 0 else mp.ceil(x)


def modulo(rounded):
    """The quotient is held still, since its jumps can be closer together than any step."""
    return lambda a, b: a - b * rounded(mp.mpf(float(a)) / float(b))


def power(a, b):
    """A huge exponent would keep mpmath busy."""
    return mp.nan if a == 0 or abs(float(b) * math.log(abs(a))) > 2000 else a**b


def gelu(x):
    return x * mp.ncdf(x) if abs(x) < 60 else max(x, 0)


def tanh_gelu(x):
    return x * sigmoid(mp.sqrt(8 / mp.pi) * (x + 0.044715 * x**3))


def log_loss(x, t):
    return t * softplus(-x) + (1 - t) * softplus(x)


def huber(x, t):
    return (x - t) ** 2 / 2 if abs(x - t) < 1 else abs(x - t) - 0.5


def each(loss):
    return functools.partial(loss, reduction="none")


def fixed(loss, target):
    return lambda x: each(loss)(x, np.full_like(x, target))


ANALYTIC = {
    np.negative: lambda x: -x,
    np.positive: lambda x: x,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.exp2: lambda x: mp.exp(x * mp.ln2),
    np.log2: lambda x: mp.log(x, 2),
    np.sinc: mp.sincpi,
    np.conjugate: mp.conj,
    np.absolute: abs,
    np.sign: mp.sign,
    **{
        getattr(np, name): getattr(mp, name.replace("arc", "a"))
        for name in """sqrt exp expm1 log log10 log1p sin cos tan sinh cosh tanh
        arcsin arccos arctan arcsinh arccosh arctanh""".split()  # noqa: SIM905
    },
}
"""The functions of one number, which may be complex."""

UNARY = {
    **ANALYTIC,
    np.cbrt: lambda x: mp.sign(x) * mp.cbrt(abs(x)) if x else mp.nan,
    np.fabs: abs,
    np.radians: mp.radians,
    np.deg2rad: mp.radians,
    np.degrees: mp.degrees,
    np.rad2deg: mp.degrees,
    np.floor: mp.floor,
    np.ceil: mp.ceil,
    np.rint: mp.nint,
    np.trunc: trunc,
    np.nan_to_num: lambda x: x,
    nn.relu: lambda x: max(x, 0),
    nn.relu6: lambda x: min(max(x, 0), 6),
    nn.leaky_relu: lambda x: max(x, x / 100),
    nn.elu: lambda x: x if x > 0 else exp(x) - 1,
    nn.sigmoid: sigmoid,
    nn.softplus: softplus,
}

BINARY = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: lambda a, b: a / b,
    np.floor_divide: lambda a, b: mp.floor(a / b),
    np.fmod: modulo(trunc),
    np.remainder: modulo(mp.floor),
    np.maximum: max,
    np.minimum: min,
    np.fmax: max,
    np.fmin: min,
    np.hypot: mp.hypot,
    np.arctan2: mp.atan2,
    np.copysign: lambda a, b: abs(a) * mp.sign(b) if b else mp.nan,
    np.heaviside: lambda a, b: (1 + mp.sign(a)) / 2 if a else b,
}

SWEEPS = {
    **{f.__name__: of(f, exact) for f, exact in UNARY.items()},
    **{f.__name__: of(f, exact, pairs) for f, exact in BINARY.items()},
    **{f"complex {f.__name__}": of_complex(f, exact) for f, exact in ANALYTIC.items()},
    "complex angle": of_complex(np.angle, mp.arg),
    "complex exp2": of_complex(np.exp2, ANALYTIC[np.exp2], wobble=2),
    "complex sinc": of_complex(np.sinc, mp.sincpi, wobble=2),
    "complex power": of_complex(np.power, power, -1.5, wobble=2),
    "sinc": of(np.sinc, mp.sincpi, wobble=2),
    "power": of(np.power, power, powers, normal=True),
    "float_power": of(np.float_power, power, powers, normal=True, dtypes=FLOATS[3:]),
    **{f"x ** {k}": of(lambda x, k=k: x**k, lambda x, k=k: x**k) for k in (3, 4, -1, -2, 1.5)},
    "logaddexp": of(np.logaddexp, lambda *x: logsumexp(np.array(x)), masked_pairs, wobble=1),
    "logaddexp2": of(
        np.logaddexp2,
        lambda *x: logsumexp(np.array(x) * [+mp.ln2]) / mp.ln2,
        masked_pairs,
        wobble=2,
    ),
    "ldexp": of(lambda x: np.ldexp(x, 9), lambda x: x * 512),
    "frexp": of(lambda x: np.frexp(x)[0], lambda x: mp.frexp(x)[0] if x else mp.nan),
    "modf": of(lambda x: np.modf(x)[0], lambda x: x - trunc(x)),
    "divmod": of(lambda a, b: np.divmod(a, b)[1], modulo(mp.floor), pairs),
    "clip": of(lambda a, b: np.clip(a, b, 2.5), lambda a, b: min(max(a, b), 2.5), pairs),
    "silu": of(nn.silu, lambda x: x * sigmoid(x), wobble=1),
    "gelu": of(nn.gelu, gelu, wobble=1),
    "approximate gelu": of(functools.partial(nn.gelu, approximate=True), tanh_gelu, wobble=2),
    "mean_squared_error": of(each(nn.mean_squared_error), lambda x, t: (x - t) ** 2, pairs),
    "mean_absolute_error": of(each(nn.mean_absolute_error), lambda x, t: abs(x - t), pairs),
    "huber_loss": of(each(nn.huber_loss), huber, pairs, normal=True),
    "binary_cross_entropy": of(each(nn.binary_cross_entropy), log_loss, pairs, wobble=1),
    **{
        f"binary_cross_entropy of {t}": of(
            fixed(nn.binary_cross_entropy, t), functools.partial(log_loss, t=t)
        )
        for t in (0, 1)
    },
}


@pytest.mark.share(2)
@pytest.mark.parametrize("name", SWEEPS)
def test_first_derivatives(on_target, name):
    assert_first_derivatives(on_target, SWEEPS[name])


@pytest.mark.share(6)
@pytest.mark.parametrize("name", SWEEPS)
def test_second_derivatives(name):
    axes = [[-2.3, -0.6, 0, 0.2, 0.7, 1.9]] * SWEEPS[name].points(FLOATS[3]).shape[1]
    points = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes))
    assert_second_derivatives(SWEEPS[name], points)


def test_every_ufunc_of_floats_is_swept():
    ufuncs = [f for f in table.functions if isinstance(f, np.ufunc) and not f.signature]
    names = {f.__name__ for f in ufuncs if any("->d" in types for types in f.types)}
    assert names - set(SWEEPS) == {"nextafter"}  # It works on the bits, and has no derivative.


def test_every_elementwise_op_with_a_derivative_is_swept():
    kinds = {kind for kind in OPS.values() if kind.elementwise and kind.derivative_rule}
    assert not kinds.difference(*map(ops_of, SWEEPS.values()))
