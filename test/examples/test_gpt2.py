import json
import re

import checkpoints
import gpt2
import numpy as np
import pytest
import tokenizers
from examples.tiny_models import RECORDED, checkpoint
from pytorch.cases import TINY_GPT2, TINY_NEW_TOKENS, TINY_PROMPT
from safetensors.numpy import save_file

import edgewise as ew

pytestmark = pytest.mark.share(4)

HEADS = TINY_GPT2["n_head"]
GREEDY = RECORDED["gpt2/tokens"].tolist()


@pytest.fixture(scope="module")
def params():
    return gpt2.from_checkpoint(checkpoint("gpt2"))


def test_logits_are_those_of_pytorch(params):
    cache, tokens = gpt2.empty_cache(params, HEADS, 8), np.array(TINY_PROMPT)
    logits, _ = ew.jit(gpt2.next_logits, backend="reference")(params, cache, tokens, 0, 4)
    np.testing.assert_allclose(logits, RECORDED["gpt2/logits"], rtol=0, atol=1e-5)


def test_greedy_tokens_are_those_of_pytorch_from_two_programs(params, traces):
    tokens = gpt2.generate(params, HEADS, TINY_PROMPT, TINY_NEW_TOKENS)
    found = [next(tokens), next(tokens)]
    traces.clear()
    assert [*found, *tokens] == GREEDY
    assert list(gpt2.generate(params, HEADS, TINY_PROMPT + GREEDY[:3], 4)) == GREEDY[3:7]
    assert "step" not in traces


def test_the_cache_is_updated_in_place_and_survives_a_bad_token(params):
    def step(cache, token):
        return gpt2.step(params, cache, np.array([token]), 0, 0, ew.random.key(0), 1.0, 1)[1]

    old = gpt2.empty_cache(params, HEADS, 24)
    with pytest.raises(ew.BoundsError, match="index 50"):
        step(old, 50)
    assert not any(np.array(x).any() for pair in old for x in pair)
    new = step(old, 7)
    assert np.flatnonzero(np.array(new[1][0]).any(axis=(0, 2))).tolist() == [0]
    with pytest.raises(ew.EdgewiseError, match="donated"):
        np.asarray(old[0][0])
    for runner in gpt2.step._executables.runners():
        hlo = runner.built.executable.hlo()
        assert not re.search(r"f32\[2,24,4\]\S* copy\(%Arg", hlo)


def test_sampling_keeps_to_the_likeliest_and_follows_the_seed(params):
    def first_tokens(temperature):
        options = {"top_k": 3, "temperature": temperature}
        return [
            next(gpt2.generate(params, HEADS, TINY_PROMPT, 1, seed=seed, **options))
            for seed in range(40)
        ]

    drawn = first_tokens(2)
    assert set(drawn) == set(np.argsort(RECORDED["gpt2/logits"])[-3:])
    assert first_tokens(2) == drawn
    assert set(first_tokens(1e-4)) == set(first_tokens(0)) == {GREEDY[0]}


def test_top_p_keeps_to_the_nucleus(params):
    logits = RECORDED["gpt2/logits"]
    odds = np.sort(np.exp(logits) / np.exp(logits).sum())
    top_p = float(odds[-1] + odds[-2] / 2)
    drawn = {
        next(gpt2.generate(params, HEADS, TINY_PROMPT, 1, top_p=top_p, seed=seed))
        for seed in range(40)
    }
    assert drawn == set(np.argsort(logits)[-2:])


@pytest.mark.parametrize(
    ("prompt", "count", "options"),
    [([], 1, {}), ([1], 24, {}), ([1], 1, {"top_k": 51}), ([1], 1, {"temperature": -1})],
)
def test_refusals(params, prompt, count, options):
    with pytest.raises(checkpoints.Unusable, match=r"24 in all|from 1 to 50|0 or more"):
        next(gpt2.generate(params, HEADS, prompt, count, **options))


def test_the_command_continues_a_text(tmp_path, capsys):
    words = [f"<{i}>" for i in range(TINY_GPT2["vocab_size"])]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(words)})
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.decoder = tokenizers.decoders.Fuse()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    save_file(checkpoint("gpt2"), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(TINY_GPT2))
    prompt = " ".join(words[i] for i in TINY_PROMPT)
    gpt2.main([prompt, f"--weights={tmp_path}", "--tokens=6"])
    assert capsys.readouterr().out == prompt + "".join(words[i] for i in GREEDY[:6]) + "\n"
