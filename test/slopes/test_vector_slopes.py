"""The derivatives of functions of several numbers, over each float type's whole range."""

import functools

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
    sigmoid,
)

import edgewise as ew
from edgewise import nn


def sizes(dtype, count):
    info = finfo(dtype)
    return 2.0 ** np.linspace(info.minexp * 0.93, info.maxexp - 1.01, count)


def alike(dtype, width=4):
    """Rows of every size, whose elements are of one size."""
    rng = np.random.default_rng(0)
    units = rng.uniform(0.3, 1.9, (24, width)) * rng.choice([-1, 1], (24, width))
    return (sizes(dtype, 24)[:, None] * units).astype(dtype)


def mixed(dtype, width=4):
    """Also rows whose elements are of any size, or 0."""
    rng = np.random.default_rng(0)
    rows = rng.choice(sizes(dtype, 50), (40, width)) * rng.uniform(-1.9, 1.9, (40, width))
    rows[abs(rows) < float(finfo(dtype).tiny)] = 0
    rows[:4, 1] = 0
    return np.concatenate([alike(dtype, width), rows.astype(dtype)])


def logits(dtype, width=4):
    """Also rows with a clear winner, with ties, and with masks."""
    rng = np.random.default_rng(0)
    spreads = np.geomspace(1, np.log(float(finfo(dtype).max)), 16)[:, None]
    rows = np.concatenate([alike(dtype, width), rng.uniform(-1, 1, (16, width)) * spreads], 0)
    rows[::5, 1] = rows[::5, 0]
    masked = np.where(rng.permuted(np.arange(width) < [[1], [2], [3]] * 4, axis=1), -np.inf, 0)
    return np.concatenate([rows, rows[-12:] + masked]).astype(dtype)


def weighted(dtype):
    """Two numbers, then two weights whose sum and ratio are in range."""
    rows = mixed(dtype)
    weights = abs(rows[:, 2:]) / np.array(2, dtype)
    logs = np.log2(weights.astype(float))
    is_near = np.ptp(logs, 1) < finfo(dtype).maxexp - 4
    return np.concatenate([rows[:, :2], weights], -1)[is_near & (logs.min(1) > finfo(dtype).minexp)]


def matrices(dtype):
    """Two by two and diagonally dominant. Eliminating in the smallest would meet subnormals."""
    return abs(alike(dtype))[1:] * np.array([1, 0.1, -0.1, 1], dtype)


def systems(dtype):
    return np.concatenate([matrices(dtype), np.roll(alike(dtype, 2), 3, 0)[1:]], -1)


def segments(dtype):
    """A point, the ends around it, and the samples there."""
    ends = abs(alike(dtype, 3)) * [0.05, -0.5, 0.5]
    return np.concatenate([np.tile(ends, (2, 1)), mixed(dtype, 2)[:48]], -1)


def along_rows(function, definition, points=mixed, **options):
    return Sweep(functools.partial(function, axis=-1), definition, points, **options)


def by_row(function, definition, points=mixed, **options):
    """Without a definition, NumPy runs the function itself on mpmath's numbers."""
    return Sweep(ew.vmap(function), definition or function, points, **options)


def of_matrices(function, definition, **options):
    options = {"jointly": True, "dtypes": FLOATS[2:], **options}
    return Sweep(
        lambda x: function(x.reshape(-1, 2, 2)), lambda x: definition(*x), matrices, **options
    )


def of_complex(function, definition, points=alike, **options):
    """Neighbours in a row are a real and an imaginary part."""

    def parts(x):
        y = function(x[::2] + 1j * x[1::2])
        return np.stack([y.real, y.imag])

    def exact_parts(x):
        y = definition(x[::2] + 1j * x[1::2])
        return y.real, y.imag

    return by_row(parts, exact_parts, points, jointly=True, dtypes=FLOATS[2:], **options)


def norm(x, order=2):
    return sum(abs(x) ** mp.mpf(order)) ** (1 / mp.mpf(order))


def centred(x):
    return x - x.mean()


def variance(x):
    return (centred(x) ** 2).mean()


def standardized(x):
    return centred(x) / mp.sqrt(variance(x) + 1e-5)


def softmax(x):
    return exp(x - max(x)) / sum(exp(x - max(x)))


def log_softmax(x):
    return x - logsumexp(x)


def running_logsumexp(x):
    return [logsumexp(x[:n]) if max(x[:n]) > -mp.inf else -mp.inf for n in range(1, len(x) + 1)]


def batch_norm(x):
    state = {"mean": np.zeros(len(x), x.dtype), "variance": np.ones(len(x), x.dtype)}
    return nn.batch_norm({}, state, x.T, training=True)[0].T


def running_norm(x):
    state = {"mean": x[1:2], "variance": x[2:3]}
    return nn.batch_norm({"scale": x[3:]}, state, x[None, :1], training=False)[0]


def attention(x):
    """The keys are the scores. One more key is masked, and holds anything."""
    key = np.pad(x, (0, 1), constant_values=-np.inf)[:, None]
    values = np.array([[1], [0], [0], [0], [7]], x.dtype)
    return nn.attention(np.ones((1, 1), x.dtype), key, values, mask=-np.inf < key.T)


def recurrent(layer, gates):
    """One step of one unit from the state 0.5, with the row for the gates' inputs."""

    def step(x):
        params = {"input_weight": x[None, :gates], "state_weight": np.zeros((1, gates), x.dtype)}
        state = np.full((1, 1), 0.5, x.dtype)
        state = state if layer is nn.gru else (state, state)
        return layer(params, np.ones((1, 1, 1), x.dtype), state)[0]

    return step


def lstm(x):
    return sigmoid(x[3]) * mp.tanh(sigmoid(x[1]) / 2 + sigmoid(x[0]) * mp.tanh(x[2]))


def gru(x):
    return sigmoid(x[1]) / 2 + sigmoid(-x[1]) * mp.tanh(x[2])


def inverse(a, b, c, d):
    return np.array([[d, -b], [-c, a]]) / (a * d - b * c)


def determinant(a, b, c, d):
    return a * d - b * c


def correlation(x):
    a, b = centred(x[:3]), centred(x[3:])
    return a @ b / norm(a) / norm(b)


def line_through(y, x=np.array([0, 1, 2, 4])):  # noqa: B008
    slope = centred(x) @ y / (centred(x) @ centred(x))
    return slope, y.mean() - slope * x.mean()


def finite_logits(dtype):
    return logits(dtype)[:-12]


SHARES = np.array([0.5, 0.125, 0, 0.375])
six = functools.partial(alike, width=6)

SWEEPS = {
    "sum": along_rows(np.sum, sum),
    "mean": along_rows(np.mean, np.mean),
    "cumsum": along_rows(np.cumsum, np.cumsum),
    "prod": along_rows(np.prod, np.prod),
    "cumprod": along_rows(np.cumprod, np.cumprod, normal=True),
    "max": along_rows(np.max, max),
    "ptp": along_rows(np.ptp, np.ptp),
    "sort": along_rows(np.sort, sorted),
    "median": along_rows(np.median, lambda x: sum(sorted(x)[1:3]) / 2),
    "quantile": by_row(lambda x: np.quantile(x, 0.25), lambda x: np.sort(x)[:2] @ [0.25, 0.75]),
    "var": along_rows(np.var, variance, jointly=True),
    "std": along_rows(np.std, lambda x: mp.sqrt(variance(x)), jointly=True),
    "nanstd": along_rows(np.nanstd, lambda x: mp.sqrt(variance(x)), jointly=True),
    "norm": along_rows(np.linalg.norm, norm),
    "long norm": Sweep(lambda x: np.linalg.norm(np.pad(x, [(0, 0), (0, 99)]), axis=1), norm, mixed),
    **{
        f"norm {p}": along_rows(
            functools.partial(np.linalg.norm, ord=p), functools.partial(norm, order=p)
        )
        for p in (1, 3, 1.5, 0.5, -1)
    },
    "hypot.reduce": along_rows(np.hypot.reduce, norm),
    "logaddexp.reduce": along_rows(np.logaddexp.reduce, logsumexp, logits, wobble=2),
    "logaddexp.accumulate": along_rows(
        np.logaddexp.accumulate, running_logsumexp, logits, wobble=2
    ),
    "clip_by_norm": Sweep(
        lambda x: ew.clip_by_norm(x, 0.5, -1),
        lambda x: x / max(2 * norm(x), 1),
        mixed,
        jointly=True,
    ),
    "clip_by_global_norm": by_row(
        lambda x: ew.clip_by_global_norm([x[:2], x[2:]], 0.5)[0][0],
        lambda x: x[:2] / max(2 * norm(x), 1),
        alike,
        jointly=True,
    ),
    "average": Sweep(
        lambda x: np.average(x[:, :2], -1, x[:, 2:]),
        lambda x: x[:2] @ x[2:] / sum(x[2:]),
        weighted,
    ),
    "interp": by_row(
        lambda x: np.interp(x[0], x[1:3], x[3:]),
        lambda x: x[3] + (x[4] - x[3]) * (x[0] - x[1]) / (x[2] - x[1]),
        segments,
        wobble=2,
        dtypes=FLOATS[3:],
    ),
    "cov": by_row(
        lambda x: np.cov(x[:3], x[3:], dtype=x.dtype)[0, 1],
        lambda x: centred(x[:3]) @ centred(x[3:]) / 2,
        six,
        jointly=True,
        dtypes=FLOATS[2:],
    ),
    "corrcoef": by_row(
        lambda x: np.corrcoef(x[:3], x[3:], dtype=x.dtype)[0, 1],
        correlation,
        six,
        jointly=True,
        wobble=2,
        dtypes=FLOATS[2:],
    ),
    "complex quotient": of_complex(lambda z: z[0] / z[1], lambda z: z[0] / z[1]),
    "complex prod": of_complex(np.prod, np.prod, functools.partial(mixed, width=6), normal=True),
    "complex norm": of_complex(np.linalg.norm, norm, mixed),
    "complex std": of_complex(np.std, lambda z: norm(centred(z)) / mp.sqrt(2)),
    "fft": of_complex(lambda z: np.fft.fft(z)[1], lambda z: z[0] - z[1]),
    "linspace": by_row(lambda x: np.linspace(x[0], x[1], 5)[1], lambda x: x[:2] @ [0.75, 0.25]),
    "geomspace": by_row(
        lambda x: np.geomspace(x[0], x[1], 3)[1],
        lambda x: mp.sqrt(x[0] * x[1]),
        lambda dtype: abs(alike(dtype))[:-1],
        ulps=710,  # As in NumPy, its value goes through the logarithms.
        dtypes=FLOATS[3:],
    ),
    "gradient": by_row(
        lambda x: np.gradient(x[:3], x[3])[1],
        lambda x: (x[2] - x[0]) / (2 * x[3]),
        lambda dtype: alike(dtype)[:-1],
    ),
    "cross": by_row(lambda x: np.cross(x[:3], x[3:])[2], lambda x: x[0] * x[4] - x[1] * x[3], six),
    "dot": by_row(lambda x: x[:2] @ x[2:], None),
    "convolve": by_row(lambda x: np.convolve(x[:2], x[2:]), None),
    "polyval": by_row(lambda x: np.polyval(x[:3], x[3]), None, wobble=2),
    "trapezoid": by_row(lambda x: np.trapezoid(x[:2], x[2:]), None),
    "polyfit": by_row(
        lambda y: np.polyfit(np.array([0.0, 1, 2, 4]), y, 1),
        line_through,
        jointly=True,
        dtypes=FLOATS[3:],
    ),
    **{
        f"det in {dtype}": of_matrices(np.linalg.det, determinant, normal=True, dtypes=(dtype,))
        for dtype in FLOATS[2:]  # IREE cannot compile both in one program.
    },
    "slogdet": of_matrices(
        lambda x: np.linalg.slogdet(x)[1], lambda *x: mp.log(abs(determinant(*x)))
    ),
    "inv": of_matrices(np.linalg.inv, inverse),
    "cholesky": of_matrices(
        np.linalg.cholesky, lambda a, b, c, d: [a**0.5, 0, c / a**0.5, (d - c * c / a) ** 0.5]
    ),
    "solve": by_row(
        lambda x: np.linalg.solve(x[:4].reshape(2, 2), x[4:]),
        lambda x: inverse(*x[:4]) @ x[4:],
        systems,
        jointly=True,
        dtypes=FLOATS[2:],
    ),
    "softmax": along_rows(nn.softmax, softmax, logits, wobble=1),
    "log_softmax": along_rows(nn.log_softmax, log_softmax, logits, wobble=1),
    "cross_entropy": Sweep(
        lambda x: nn.cross_entropy(x, np.zeros(len(x), int), reduction="none"),
        lambda x: -log_softmax(x)[0],
        logits,
        wobble=1,
    ),
    "cross_entropy of probabilities": by_row(
        lambda x: nn.cross_entropy(x, SHARES),
        lambda x: -log_softmax(x)[SHARES > 0] @ SHARES[SHARES > 0],
        logits,
        wobble=1,
    ),
    "attention": by_row(attention, lambda x: softmax(x)[0], logits, wobble=1),
    "layer_norm": Sweep(lambda x: nn.layer_norm({}, x), standardized, mixed, jointly=True),
    "batch_norm": Sweep(batch_norm, standardized, mixed, jointly=True),
    "batch_norm of stored statistics": by_row(
        running_norm,
        lambda x: (x[0] - x[1]) / mp.sqrt(x[2] + 1e-5) * x[3],
        lambda dtype: abs(alike(dtype)),
        normal=True,
    ),
    "max_pool": Sweep(lambda x: nn.max_pool(x[..., None], 4), max, logits),
    "avg_pool": Sweep(lambda x: nn.avg_pool(x[..., None], 4), np.mean, mixed),
    "dense": by_row(
        lambda x: nn.dense({"weight": x[:2, None]}, x[2:]), lambda x: x[:2] @ x[2:], mixed
    ),
    "conv": by_row(
        lambda x: nn.conv({"weight": x[:2, None, None]}, x[None, 2:, None]), lambda x: x[:2] @ x[2:]
    ),
    "lstm": by_row(recurrent(nn.lstm, 4), lstm, finite_logits, wobble=2),
    "gru": by_row(recurrent(nn.gru, 3), gru, finite_logits, wobble=2),
}


@pytest.mark.share(1)
@pytest.mark.parametrize("name", SWEEPS)
def test_first_derivatives(on_target, name):
    assert_first_derivatives(on_target, SWEEPS[name])


@pytest.mark.share(3)
@pytest.mark.parametrize("name", SWEEPS)
def test_second_derivatives(name):
    """float16's points are of everyday size, and some are masked."""
    points = SWEEPS[name].points(FLOATS[0]).astype(float)
    points = points[np.all((abs(points) < 40) | np.isinf(points), 1) & (abs(points).min(1) > 0.02)]
    assert_second_derivatives(SWEEPS[name], points)
