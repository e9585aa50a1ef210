"""Each program of the corpus agrees with XLA, or is one of the few that are refused clearly."""

import io

import jax
import numpy as np
import pytest
from imported.corpus import CASES
from oracles import FLOATS, assert_same

import edgewise as ew

TOLERANCES = {
    "bfloat16": 2e-2,
    "float16": 3e-3,
    "float32": 1e-5,
    "float64": 1e-13,
    "complex64": 1e-5,
    "complex128": 1e-13,
}


def cases(chosen):
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def assert_close(got, want, label):
    """Within a tolerance of each element's size, plus that of a typical one for cancellation."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    tolerance = TOLERANCES[want.dtype.name]
    got, want = (x.astype(complex if x.dtype.kind == "c" else float) for x in (got, want))
    sizes = abs(want[np.isfinite(want) & (want != 0)])
    typical = np.clip(np.median(sizes), 0.1, 10) if sizes.size else 0.1
    np.testing.assert_allclose(got, want, tolerance, tolerance * typical, err_msg=label)


def assert_agree(got, want, label, exact):
    pairs = zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True)
    for position, pair in enumerate(pairs):
        ours, theirs = map(np.asarray, pair)
        if exact or theirs.dtype.name not in TOLERANCES:
            assert_same(ours, theirs, f"{label}, result {position}")
        else:
            assert_close(ours, theirs, f"{label}, result {position}")


def lowered(case, args):
    """The module in one of the three forms in which JAX hands it out."""
    jitted = jax.jit(case.fn, keep_unused=True)
    form = ("text", "bytecode", "artifact")[case.seed % 3]
    if form == "artifact":
        return jax.export.export(jitted)(*args).mlir_module_serialized
    if form == "text":
        return jitted.lower(*args).as_text()
    with io.BytesIO() as file:
        jitted.lower(*args).compiler_ir().operation.write_bytecode(file)
        return file.getvalue()


@pytest.mark.share(10)
@cases(CASES)
def test_imported_module_agrees_with_xla(case):
    args = case.arguments()
    with jax.enable_x64(case.x64):
        module, want = lowered(case, args), case.expected(*args)
    if case.refused:
        with pytest.raises(ew.EdgewiseError, match=case.refused):
            ew.import_stablehlo(module)
        return
    program, flat = ew.import_stablehlo(module), jax.tree.leaves(args)
    assert_agree(program.compile()(*flat), want, "default", case.exact)
    assert_agree(program.compile("reference")(*flat), want, "reference", case.exact)


@pytest.mark.share(4)
@cases(CASES)
def test_from_jax_agrees_with_jax(case):
    args = case.arguments()
    with jax.enable_x64(case.x64):
        if case.refused_in_jax:
            with pytest.raises(ew.EdgewiseError, match=case.refused_in_jax):
                ew.from_jax(case.fn)(*args)
            return
        got, want = ew.from_jax(case.fn)(*args), case.expected(*args)
    assert jax.tree.structure(got) == jax.tree.structure(want)
    assert_agree(got, want, "from_jax", case.exact)


@pytest.mark.share(4)
@cases([case for case in CASES if case.differentiable])
def test_gradient_agrees_with_jax(case):
    leaves, structure = jax.tree.flatten(case.arguments(smooth=True))
    floats = {at: x for at, x in enumerate(leaves) if x.dtype in FLOATS}

    def weighted_sum(fn):
        def total(floats):
            args = structure.unflatten([floats.get(at, x) for at, x in enumerate(leaves)])
            results = [y for y in jax.tree.leaves(fn(*args)) if y.dtype in FLOATS]
            rng = np.random.default_rng(case.seed)
            return sum((y * np.asarray(rng.normal(size=y.shape), y.dtype)).sum() for y in results)

        return total

    with jax.enable_x64(case.x64):
        want = jax.jit(jax.grad(weighted_sum(case.expected)))(floats)
        got = ew.jit(ew.grad(weighted_sum(ew.from_jax(case.fn))))(floats)
    assert_agree(got, want, "gradient", exact=False)


def test_few_cases_are_refused():
    assert len({case.name for case in CASES}) == len(CASES)
    assert sum(bool(case.refused or case.refused_in_jax) for case in CASES) < 0.05 * len(CASES)
