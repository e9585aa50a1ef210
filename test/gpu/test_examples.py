"""Whatever an example compiles is compiled for the card, and its first call is checked."""

import functools
import runpy
import sys

import numpy as np
import pytest
from examples.tiny_models import checkpoint
from gpu import simulated
from pytorch import cases
from snippets import ROOT
from table.cases import assert_close

import edgewise as ew
from edgewise.ir.interpreter import interpret
from edgewise.runtime import xla
from edgewise.runtime.devices import CPU

pytestmark = pytest.mark.share(2)


class CheckedOnce:
    """NumPy would be slow to train a model, so later calls go to XLA's CPU backend."""

    def __init__(self, checked, function, compiled):
        self._checked, self._function, self._compiled = checked, function, compiled

    @functools.cached_property
    def _on_cpu(self):
        module = self._compiled.module
        types = module.function.param_types, module.function.result_types
        loaded = xla.compile_module(module.bytecode(), CPU, wide_vectors=False)
        return xla.XlaExecutable(loaded, CPU, *types, module.aliases)

    def run(self, buffers):
        buffers = list(map(np.asarray, buffers))
        if self in self._checked:
            return list(map(np.array, self._on_cpu.run(buffers)))
        self._checked.add(self)
        results = self._compiled.run(buffers)
        for got, want in zip(results, interpret(self._function, buffers), strict=False):
            assert_close(got, np.asarray(want), scale=10)
        return results


@pytest.fixture
def example(card, tmp_path, monkeypatch):
    """Loads one, in a folder of its own."""
    checked = set()
    monkeypatch.chdir(tmp_path)
    with simulated.by_default(simulated.backend_for(card, functools.partial(CheckedOnce, checked))):
        yield lambda name, **options: runpy.run_path(ROOT / "examples" / f"{name}.py", **options)
    assert checked, "nothing ran"


@pytest.mark.parametrize(
    "command",
    [
        *("brightness", "clipped_lstm", "cumulative_histogram", "mean_bound", "variational_sgd"),
        *("digits --epochs 1", "quantized_digits --epochs 1", "embedding --rows 20000"),
    ],
)
def test_script(example, command, monkeypatch):
    monkeypatch.setattr(sys, "argv", command.split())
    example(sys.argv[0], run_name="__main__")


def test_palette(example):
    pixels = np.random.default_rng(0).random((5000, 3), np.float32)
    ew.jit(example("palette")["step"])(pixels, pixels[:16])


def test_deployed_model(example):
    model, scores = example("deploy/model"), np.random.default_rng(0).random((5, 40), np.float32)
    ew.jit(model["extremes"])(scores)
    ew.jit(model["chosen"])(scores[0], np.array([3, -1]))


def test_gpt2(example):
    gpt2 = example("gpt2")
    arguments = gpt2["from_checkpoint"](checkpoint("gpt2")), cases.TINY_GPT2["n_head"]
    for sampling in {}, {"top_k": 3, "top_p": 0.9}:
        assert len(list(gpt2["generate"](*arguments, cases.TINY_PROMPT, 3, **sampling))) == 3


def test_resnet(example):
    resnet = example("resnet")
    model = resnet["from_checkpoint"](checkpoint("resnet"))
    for training in (False, True):
        ew.jit(resnet["resnet"])(*model, cases.picture(20), training)


def test_minilm_and_its_service(example):
    minilm, serve, texts = example("minilm"), example("serve"), cases.TINY_TEXTS
    encode = ew.jit(minilm["encode"], static_argnames="heads", dynamic=serve["AXES"])
    params = minilm["from_checkpoint"](checkpoint("bert"))
    vectors = encode(params, texts, texts != 0, cases.TINY_BERT["num_attention_heads"])
    ew.jit(serve["nearest"], static_argnames="k", dynamic={"queries": 0})(vectors, vectors, 2)


def test_keywords(example):
    keywords, rng = example("keywords"), np.random.default_rng(0)
    clips = rng.normal(0, 0.1, (4, keywords["CLIP"] + keywords["SHIFT"])).astype(np.float32)
    keywords["spot"](keywords["train"](clips, np.arange(4), steps=1), clips[0])
