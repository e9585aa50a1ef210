"""argmax, top_k, sort and clip."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np

import edgewise as ew
from benchmarks.checks import equals
from benchmarks.harness import Bench, Check, Trial, jax_temporaries, our_temporaries, row, to_numpy

N = 2**24


def describe(x: np.ndarray) -> str:
    dtype = x.dtype.name.replace("float", "f").replace("uint", "u").replace("int", "i")
    return f"{dtype}[{','.join(map(str, x.shape))}]"


def pure_trial(
    bench: Bench,
    label: str,
    arrays: list[np.ndarray],
    functions: dict[str, Callable[..., Any] | None],
    check: Check,
    targets: dict[str, float],
    written: int = 0,
) -> Trial:
    """Each function gets its library's own arrays, already on the device."""
    ours = {name: ew.jit(functions["edgewise"], target=x) for name, x in bench.targets.items()}
    theirs = jax.jit(functions["jax"])
    on_ours, on_jax = bench.ours(arrays), bench.jax(arrays)
    contenders = {name: functools.partial(fn, *on_ours) for name, fn in ours.items()}
    contenders["jax"] = functools.partial(theirs, *on_jax)
    if with_numpy := functions.get("numpy"):
        contenders["numpy"] = lambda: with_numpy(*arrays)
    if bench.torch and (with_torch := functions.get("torch")):
        tensors = list(map(bench.tensor, arrays))
        contenders["torch"] = lambda: with_torch(*tensors)

    def temporaries() -> dict[str, int]:
        return {
            "edgewise": our_temporaries(ours["edgewise"]),
            "jax": jax_temporaries(theirs, *on_jax),
        }

    traffic = written + sum(x.nbytes for x in arrays)
    return Trial(label, contenders, check, targets, traffic, temporaries)


def _widened(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float32) if x.dtype.itemsize == 2 and x.dtype.kind != "i" else x


def arg_trial(
    bench: Bench,
    x: np.ndarray,
    axis: int,
    targets: dict[str, float],
    name: str = "argmax",
    note: str = "",
    peers: bool = True,
) -> Trial:
    def select(x: Any) -> Any:
        return getattr(x, name)(axis)

    functions = {"edgewise": select, "jax": select}
    if peers:
        functions |= {"torch": select} | ({} if x.dtype.kind == "V" else {"numpy": select})
    label = f"{name} {describe(x)}" + (f", axis {axis}" if x.ndim > 1 else "") + note
    return pure_trial(bench, label, [x], functions, equals(select(_widened(x))), targets)


def top_k_trial(
    bench: Bench,
    x: np.ndarray,
    k: int,
    targets: dict[str, float],
    axis: int = -1,
    peers: bool = True,
) -> Trial:
    negated = np.nan_to_num(-_widened(x).astype(np.float64), nan=-np.inf)
    order = np.argsort(negated, axis, kind="stable").take(range(k), axis)
    values = np.take_along_axis(_widened(x), order, axis)

    def check(name: str, result: Any) -> None:
        found, indices = to_numpy(result)
        np.testing.assert_array_equal(_widened(found), values, name)
        if name in bench.targets:  # The peers order ties as they like.
            np.testing.assert_array_equal(indices, order)

    def with_numpy(x: np.ndarray) -> Any:
        indices = np.argpartition(x, -k, -1)[..., -k:]
        best = np.take_along_axis(x, indices, -1)
        order = np.argsort(-best, -1)
        return np.take_along_axis(best, order, -1), np.take_along_axis(indices, order, -1)

    functions = {
        "edgewise": lambda x: ew.top_k(x, k, axis),
        "jax": lambda x: jax.lax.top_k(x, k, axis=axis),
        "numpy": with_numpy if peers and x.dtype.kind == "f" else None,
        "torch": (lambda x: tuple(x.topk(k, axis))) if peers else None,
    }
    label = f"top_k {describe(x)}, k = {k}" + (f", axis {axis}" if axis != -1 else "")
    return pure_trial(bench, label, [x], functions, check, targets)


@row("1")
def one_long_vector(bench: Bench) -> Iterator[Trial]:
    yield arg_trial(bench, bench.normal(N), 0, {"jax": 5, "numpy": 1.3})


@row("2")
def long_rows(bench: Bench) -> Iterator[Trial]:
    yield arg_trial(bench, bench.normal(128, 131072), 1, {"jax": 4, "numpy": 1.3})


@row("3")
def long_rows_in_half_precision(bench: Bench) -> Iterator[Trial]:
    for dtype in (np.float16, ml_dtypes.bfloat16):
        yield arg_trial(bench, bench.normal(128, 131072, dtype=dtype), 1, {"jax": 12})


@row("4")
def columns(bench: Bench) -> Iterator[Trial]:
    yield arg_trial(bench, bench.normal(4096, 4096), 0, {"jax": 6})


@row("5")
def medium_rows(bench: Bench) -> Iterator[Trial]:
    yield arg_trial(bench, bench.normal(4096, 1024), 1, {"numpy": 1.25})


@row("6")
def short_axes(bench: Bench) -> Iterator[Trial]:
    yield arg_trial(bench, bench.normal(262144, 16), 1, {"jax": 1.25})
    yield arg_trial(bench, bench.normal(8, 21, 512, 512), 1, {"jax": 1.25})


@row("7")
def top_k(bench: Bench) -> Iterator[Trial]:
    for k in (5, 50):
        yield top_k_trial(bench, bench.normal(64, 131072), k, {"jax": 8, "torch": 3})


@row("8")
def top_k_in_bfloat16(bench: Bench) -> Iterator[Trial]:
    yield top_k_trial(
        bench, bench.normal(64, 131072, dtype=ml_dtypes.bfloat16), 50, {"jax": 8, "torch": 3}
    )


@row("9")
def nearest_centroid(bench: Bench) -> Iterator[Trial]:
    x, centres = bench.normal(100000, 32), bench.normal(1024, 32)

    def scores(x: Any, c: Any) -> Any:
        return (c * c).sum(1) - 2 * x @ c.T

    exact = scores(x, centres)
    least = exact.min(1)

    def check(name: str, labels: Any) -> None:
        chosen = exact[np.arange(len(x)), to_numpy(labels)]
        np.testing.assert_allclose(
            chosen, least, atol=1e-4 if bench.device == "cpu" else 0.1, err_msg=name
        )

    functions: Any = dict.fromkeys(
        ["edgewise", "jax", "numpy", "torch"], lambda x, c: scores(x, c).argmin(1)
    )
    label = "nearest of 1024 centroids, f32[100000,32]"
    yield pure_trial(bench, label, [x, centres], functions, check, {"jax": 2, "numpy": 1})


@row("10")
def fused_producers(bench: Bench) -> Iterator[Trial]:
    x = bench.normal(N)
    functions: Any = {
        "edgewise": lambda x: ew.argmax(ew.clip(ew.relu(2 * x + 1), 0, 6)),
        "jax": lambda x: jnp.argmax(jnp.clip(jax.nn.relu(2 * x + 1), 0, 6)),
        "numpy": lambda x: np.argmax(np.clip(np.maximum(2 * x + 1, 0), 0, 6)),
        "torch": lambda x: (2 * x + 1).relu().clip(0, 6).argmax(),
    }
    label = f"argmax(clip(relu(2*x + 1), 0, 6)), {describe(x)}"
    yield pure_trial(bench, label, [x], functions, equals(functions["numpy"](x)), {"jax": 4})


@row("11")
def clip_into_a_new_array(bench: Bench) -> Iterator[Trial]:
    x, libraries = bench.normal(N), ["edgewise", "jax", "numpy", "torch"]
    relus = [ew.relu, jax.nn.relu, lambda x: np.maximum(x, 0), lambda x: x.relu()]
    for name, forms in (("clip", [lambda x: x.clip(-1, 1)] * 4), ("relu", relus)):
        functions: Any = dict(zip(libraries, forms, strict=True))
        check, targets = equals(functions["numpy"](x)), {"jax": 4, "numpy": 1.5}
        yield pure_trial(bench, f"{name} {describe(x)}", [x], functions, check, targets, x.nbytes)


@row("17")
def tiny_call(bench: Bench) -> Iterator[Trial]:
    trial = arg_trial(bench, bench.normal(8), 0, {"jax": 1 / 1.5}, peers=False)
    trial.calls, trial.traffic = 1000, 0
    yield trial


@row("18")
def sort(bench: Bench) -> Iterator[Trial]:
    x = bench.normal(2**20)
    functions: Any = {
        "edgewise": ew.sort,
        "jax": jnp.sort,
        "numpy": np.sort,
        "torch": lambda x: x.sort().values,
    }
    yield pure_trial(
        bench, f"sort {describe(x)}", [x], functions, equals(np.sort(x)), {"numpy": 1.25}, x.nbytes
    )


@row("variants")
def other_data_and_lengths(bench: Bench) -> Iterator[Trial]:
    """Rows 1, 2, 7 and 18 again. They should hold within 20%."""
    x, aim = bench.normal(128, 131072), {"jax": 0.8 * 4}
    yield arg_trial(bench, x, 1, aim, "argmin", peers=False)
    yield arg_trial(bench, bench.normal(334, 50257), 1, aim, peers=False)
    yield arg_trial(bench, bench.normal(16, 1000003), 1, aim, peers=False)
    yield arg_trial(bench, bench.normal(N + 43), 0, {"jax": 0.8 * 5}, peers=False)
    yield arg_trial(bench, np.sort(x), 1, aim, note=", sorted", peers=False)
    yield arg_trial(bench, np.ones_like(x), 1, aim, note=", constant", peers=False)
    yield arg_trial(bench, np.where(x > 2, np.nan, x), 1, aim, note=", 2% NaN", peers=False)
    odd, aim = bench.normal(167, 50257), {"jax": 0.8 * 8}
    yield top_k_trial(bench, odd, 5, aim, peers=False)
    yield top_k_trial(bench, odd, 50, aim, peers=False)
    for note, data in _kinds_of(x[:64]).items():
        trial = top_k_trial(bench, data, 50, {}, peers=False)
        yield dataclasses.replace(trial, label=trial.label + note, contenders=_ours(bench, trial))
    for note, data in _kinds_of(x[:8].ravel()).items():
        functions: Any = {"edgewise": ew.sort, "jax": jnp.sort, "numpy": np.sort}
        label = f"sort {describe(data)}{note}"
        yield pure_trial(bench, label, [data], functions, equals(np.sort(data)), {"numpy": 1})


def _ours(bench: Bench, trial: Trial) -> dict[str, Callable[[], Any]]:
    """For data on which the peers' top_k gives other answers."""
    return {name: trial.contenders[name] for name in bench.targets}


def _kinds_of(x: np.ndarray) -> dict[str, np.ndarray]:
    return {
        ", sorted": np.sort(x),
        ", constant": np.ones_like(x),
        ", 9 distinct values": np.round(x.clip(-4, 4)),
        ", 2% NaN": np.where(x > 2, np.nan, x),
    }


@row("sweep")
def sweep(bench: Bench) -> Iterator[Trial]:
    """About 4M elements, or one lane, in every arrangement."""
    lengths = [2, 3, 8, 21, 32, 33, 100, 255, 256, 1000, 4096, 50257, 2**20, N]
    for dtype in (np.float32, np.float16, np.int32):
        for length in lengths if dtype is np.float32 else lengths[::3]:
            lanes = max(1, 2**22 // length)
            shapes = {1: (lanes, length), 0: (length, lanes)} if lanes > 1 else {0: (length,)}
            for axis, shape in shapes.items():
                x = (bench.normal(*shape) * 1000).astype(dtype)
                yield arg_trial(bench, x, axis, {"jax": 0.8}, peers=False)
                yield top_k_trial(bench, x, min(5, length), {"jax": 0.8}, axis, peers=False)
                if length >= 100 and dtype is np.float32 and axis == x.ndim - 1:
                    yield top_k_trial(bench, x, 50, {"jax": 0.8}, axis, peers=False)


@row("scale")
def ten_times_larger(bench: Bench) -> Iterator[Trial]:
    """Rows 1, 2, 4 and 7 at ten times their size."""
    yield arg_trial(bench, bench.normal(10 * N), 0, {"jax": 5}, peers=False)
    yield arg_trial(bench, bench.normal(128, 1310720), 1, {"jax": 4}, peers=False)
    yield arg_trial(bench, bench.normal(40960, 4096), 0, {"jax": 6}, peers=False)
    yield top_k_trial(bench, bench.normal(64, 1310720), 50, {"jax": 8}, peers=False)


@row("inside-jax")
def inside_jax(bench: Bench) -> Iterator[Trial]:
    """Row 2 through `to_jax`, in a program that JAX compiles."""
    x = bench.normal(128, 131072)
    trial, on_jax = arg_trial(bench, x, 1, {"jax": 0.8 * 4}, peers=False), bench.jax(x)
    yield trial
    inlined = jax.jit(ew.to_jax(lambda x: x.argmax(1)))
    contenders = trial.contenders | {"edgewise": lambda: inlined(on_jax)}
    yield Trial("the same inside jax.jit", contenders, trial.check, trial.targets, x.nbytes)
