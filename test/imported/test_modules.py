"""Modules as other tools write them: they agree with XLA, or are refused quickly and clearly."""

import io
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.extend.backend import get_backend, get_compile_options
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir as mlir
from oracles import assert_same, differences

import edgewise as ew
from edgewise.cli import main
from edgewise.lowering.stablehlo.portable import artifact

LIT = Path(__file__).parent.parent / "lit" / "import"
MODULES = {
    re.search(r"func.func @(\w+)", part)[1]: part
    for file in sorted(LIT.glob("*.mlir"))
    for part in file.read_text().split("// -----")
}


def on_xla(text):
    text = re.sub(r"func.func @\w+", "func.func @main", text, count=1)
    backend = get_backend("cpu")
    device = backend.devices()[0]
    loaded = backend.compile_and_load(text, [device], get_compile_options(1, 1))
    return lambda args: map(np.asarray, loaded.execute([jax.device_put(x, device) for x in args]))


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.share(6)
def test_it_agrees_with_xla(name, backend):
    program, rng = ew.import_stablehlo(MODULES[name]), np.random.default_rng(0)
    run, oracle = program.compile(backend), on_xla(MODULES[name])
    for trial in range(12):
        types = program._function.param_types
        args = [rng.choice([*range(-2, 6), 17], x.shape).astype(x.dtype) for x in types]
        if name == "without_nan" and backend == "xla" and trial % 2:
            args[0][rng.integers(90, size=3)] = np.nan
        got = run(*args)
        got = list(map(np.asarray, got if isinstance(got, tuple) else [got]))
        for mine, theirs in zip(got, oracle(args), strict=True):
            if name in ("normalized", "solved") and differences(mine, theirs).any():
                np.testing.assert_allclose(mine, theirs, 1e-5, 1e-5 * abs(theirs).max())
            else:
                assert_same(mine, theirs)


def function(body, argument="tensor<2xf32>", result="tensor<2xf32>"):
    return f"func.func @main(%x: {argument}) -> {result} {{\n  {body}\n  return %y : {result}\n}}\n"


NEGATE = function("%y = stablehlo.negate %x : tensor<2xf32>")


def bytecode(text):
    mlir.Module.parse(text, make_ir_context()).operation.write_bytecode(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    "form",
    [
        str,
        str.encode,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-16"),
        bytecode,
        lambda text: bytearray(artifact(mlir.Module.parse(text, make_ir_context()))),
    ],
)
def test_every_form_of_a_module_reads(form):
    assert ew.import_stablehlo(form(NEGATE)).compile("reference")([1, -2]).tolist() == [-1, 2]


def test_resources_tuples_and_tokens_read():
    text = function(
        """%w = stablehlo.constant dense_resource<w> : tensor<2xf32>
        %t = stablehlo.after_all : !stablehlo.token
        %y = stablehlo.tuple %w, %t, %x : tuple<tensor<2xf32>, !stablehlo.token, tensor<2xf32>>""",
        result="tuple<tensor<2xf32>, !stablehlo.token, tensor<2xf32>>",
    )
    text += '{-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-}'
    assert_same(ew.import_stablehlo(text).compile()([3, 4]), np.float32([[1, 2], [3, 4]]))


def test_top_k_may_ask_for_the_least():
    body = """%v, %y = stablehlo.custom_call @mhlo.topk(%x)
        {mhlo.attributes = {k = 1, largest = false}}
        : (tensor<2xf32>) -> (tensor<1xf32>, tensor<1xi32>)"""
    program = ew.import_stablehlo(function(body, result="tensor<1xi32>"))
    assert program.compile("reference")([5, 3]).tolist() == [1]


def test_our_own_module_gives_its_status_as_a_result():
    table, index = np.float32([10, 20, 30]), np.array([2, 5])
    run = ew.import_stablehlo(ew.trace(lambda x, i: x[i], table, index).stablehlo()).compile()
    assert [x.tolist() for x in run(table, index % 3)] == [[30, 30], [0, 0, 0]]
    assert run(table, index)[1].tolist()[:2] == [1, 5]


def test_a_program_saves_and_has_a_gradient(tmp_path):
    ew.import_stablehlo(MODULES["counted"]).save(tmp_path / "counted.ewx")
    run, x = ew.load_program(tmp_path / "counted.ewx").compile(), np.eye(5, 3, dtype="f") - 0.5
    assert_same(ew.grad(lambda x: run(x)[0].sum())(x), np.eye(5, 3, dtype="f"))


@pytest.mark.parametrize("name", ["model.mlir", "model.mlirbc"])
def test_the_command_takes_a_module(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(bytecode(NEGATE) if name.endswith("bc") else NEGATE.encode())
    np.save("x.npy", np.float32([1, -2]))
    assert main(["run", name, "x.npy"]) == main(["opt", name]) == main(["dump", name]) == 0
    assert main(["check", name, "--backends", "xla"]) == main(["export", name, "-o", "a.ewx"]) == 0
    out = capsys.readouterr().out
    assert "[-1.  2.]" in out and out.count("neg %arg0") == 2


def calls(count, each):
    """Functions that each call the next so many times."""
    call = "%{1} = func.call @f{0}(%x) : (tensor<2xf32>) -> tensor<2xf32>"
    bodies = ["\n".join(call.format(i + 1, x) for x in "yz"[:each]) for i in range(count)]
    first, *others = *map(function, bodies), NEGATE
    return first + "".join(x.replace("@main", f"@f{i}") for i, x in enumerate(others, 1))


def nested(depth):
    opened = '"stablehlo.if"(%x) ({\n' * depth
    return function(
        opened
        + "stablehlo.return }, { stablehlo.return }) : (tensor<i1>) -> ()\n" * depth
        + "%y = stablehlo.not %x : tensor<i1>",
        "tensor<i1>",
        "tensor<i1>",
    )


def doubled_types(count):
    aliases = "".join(f"!t{i + 1} = tuple<!t{i}, !t{i}>\n" for i in range(count))
    return f"!t0 = tensor<f32>\n{aliases}func.func @main(%x: !t{count}) {{ return }}"


SAME = "(tensor<2xf32>) -> tensor<2xf32>"
QUANTIZED = "tensor<2x!quant.uniform<i8:f32, 0.5>>"
REFUSED = {
    "custom call": (
        function(f"%y = stablehlo.custom_call @my_kernel(%x) : {SAME}"),
        r"<stablehlo>:2:8: cannot import the custom call @my_kernel.*\n +%y = stablehlo",
    ),
    "python's line": (
        function(f'%y = stablehlo.custom_call @k(%x) : {SAME} loc("f"("model.py":7:3))'),
        "model.py:7: cannot import the custom call @k",
    ),
    "no line": (
        function(f"%y = stablehlo.custom_call @k(%x) : {SAME} loc(unknown)"),
        "cannot import the custom call @k in @main",
    ),
    "malformed": (
        function(f"%y = stablehlo.custom_call @ApproxTopK(%x) : {SAME}"),
        "@ApproxTopK: its operands, results or attributes are not those of that call",
    ),
    "collective": (
        function(
            '%y = "stablehlo.collective_permute"(%x) '
            f"{{source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}} : {SAME}"
        ),
        ":2:8: cannot import stablehlo.collective_permute: it is a collective",
    ),
    "other dialect": (function(f'%y = "tosa.abs"(%x) : {SAME}'), ":2:8: cannot import tosa.abs"),
    "quantized": (
        function(
            f"%q = stablehlo.uniform_quantize %x : (tensor<2xf32>) -> {QUANTIZED}\n"
            f"%y = stablehlo.uniform_dequantize %q : ({QUANTIZED}) -> tensor<2xf32>"
        ),
        ":2:8: cannot import a quantized type: .stablehlo.uniform_quantize",
    ),
    "dynamic": (NEGATE.replace("2x", "?x"), r":1:1: cannot import @main: tensor<\?xf32> is no"),
    "int4": (NEGATE.replace("f32", "i4"), "lacks the element type of tensor<2xi4>"),
    "elided": (
        function("%y = stablehlo.constant dense_resource<__elided__> : tensor<2xf32>"),
        ":2:8: cannot import stablehlo.constant: its elements are elided",
    ),
    "wrong types": (NEGATE.replace("-> tensor<2", "-> tensor<3"), ":3:3: this is no valid"),
    "cut text": (NEGATE[:70], ":2:.* is no valid StableHLO"),
    "cut bytecode": (bytecode(NEGATE)[:-20], "is no valid StableHLO"),
    "a path": ("model.mlir", "not its path"),
    "no text": (b"\xff\x00\x80", "neither text nor"),
    "a Path": (Path("model.mlir"), "needs text or bytes"),
    "no main": (NEGATE.replace("main", "a") + NEGATE.replace("main", "b"), "2 public ones"),
    "recursion": (function(f"%y = func.call @main(%x) : {SAME}"), "@main: it calls itself"),
    "deep calls": (calls(2000, 1), "nested over 64 deep"),
    "many calls": (calls(60, 2), "over 250,000 ops"),
    "deep regions": (nested(100), "nested over 64 deep"),
    "deeper than the stack": (nested(100_000), "nested"),
    "many types": (doubled_types(60), "over 250,000 ops|seconds"),
    "huge": (NEGATE.replace("2x", f"{2**40}x{2**20}x"), r"over 2\*\*48 elements"),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.share(10)
def test_a_refusal_names_the_cause_and_its_place(name):
    source, words = REFUSED[name]
    with pytest.raises(ew.EdgewiseError, match=words):
        ew.import_stablehlo(source)
    assert "neg" in str(ew.import_stablehlo(NEGATE))


def test_a_huge_splat_takes_no_memory():
    type = f"tensor<{2**40}xbf16>"
    program = ew.import_stablehlo(
        function(f"%y = stablehlo.constant dense<2.0> : {type}", result=type)
    )
    assert f"constant {{value = 2.0}} : bf16[{2**40}]" in str(program)
