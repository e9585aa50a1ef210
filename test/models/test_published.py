"""The examples with their real weights and real speech. `make test-models` runs these."""

import checkpoints
import gpt2
import keywords
import minilm
import numpy as np
import pytest
import resnet
import serve
import speech
from pytorch import cases
from safetensors.numpy import load_file

import edgewise as ew

RECORDED = load_file(cases.RECORDED / "published.safetensors")


def assert_within(limit, found, expected, what):
    difference = np.abs(np.asarray(found) - np.asarray(expected)).max()
    print(f"\n{what}: largest difference {difference:.1e}")
    assert difference <= limit


@pytest.fixture(scope="module")
def resnet18():
    return resnet.from_checkpoint(checkpoints.tensors(resnet.WEIGHTS))


def test_resnet_on_xla(resnet18):
    logits = ew.jit(resnet.classify, backend="xla")(*resnet18, cases.picture(224))
    assert_within(1e-4, logits, RECORDED["resnet/logits"], "ResNet-18 on XLA")


def test_resnet_from_an_export_on_iree(resnet18, tmp_path):
    resnet.export(*resnet18, str(tmp_path / "resnet.ewx"))
    run = ew.load_program(tmp_path / "resnet.ewx").compile(backend="iree", device="cpu")
    assert_within(1e-4, run(cases.picture(224)), RECORDED["resnet/logits"], "ResNet-18 on IREE")


def test_resnet_sees_the_uniform_in_the_sample_photograph(capsys):
    resnet.main([])
    assert "military uniform" in capsys.readouterr().out


@pytest.fixture(scope="module")
def distilgpt2():
    params = gpt2.from_checkpoint(checkpoints.tensors(gpt2.WEIGHTS))
    return params, checkpoints.config(gpt2.WEIGHTS)["n_head"], checkpoints.tokenizer(gpt2.WEIGHTS)


@pytest.mark.parametrize("i", range(len(cases.PROMPTS)))
def test_gpt2_greedy_tokens(distilgpt2, i):
    params, heads, tokenizer = distilgpt2
    found = gpt2.generate(params, heads, tokenizer.encode(cases.PROMPTS[i]).ids, cases.NEW_TOKENS)
    assert list(found) == RECORDED[f"gpt2/tokens {i}"].tolist()


def test_gpt2_logits(distilgpt2):
    params, heads, tokenizer = distilgpt2
    score, found = ew.jit(gpt2.next_logits), []
    for prompt in (encoding.ids for encoding in tokenizer.encode_batch(cases.PROMPTS)):
        tokens, cache = np.pad(prompt, (0, 16 - len(prompt))), gpt2.empty_cache(params, heads, 16)
        found.append(np.asarray(score(params, cache, tokens, 0, len(prompt) - 1)[0])[::200])
    expected = [RECORDED[f"gpt2/logits {i}"] for i in range(len(found))]
    assert_within(1e-3, found, expected, f"GPT-2's logits, up to {np.abs(expected).max():.0f}")


def test_minilm_vectors():
    params = minilm.from_checkpoint(checkpoints.tensors(minilm.WEIGHTS))
    heads = checkpoints.config(minilm.WEIGHTS)["num_attention_heads"]
    encode = ew.jit(minilm.encode, static_argnames="heads", dynamic=serve.AXES)
    tokenizer = minilm.read_tokenizer(minilm.WEIGHTS)
    for part in slice(None), slice(5), slice(1):
        tokens, mask = minilm.tokenize(tokenizer, cases.TEXTS[part], cases.LONGEST_TEXT)
        found, expected = encode(params, tokens, mask, heads), RECORDED["minilm/vectors"][part]
        assert_within(1e-5, found, expected, f"MiniLM's vectors for tokens {tokens.shape}")


def test_the_service_answers_without_compiling(capsys):
    serve.main(["Why is my loaf flat?", "--batch=3", "--length=16", "--top-k=1"])
    printed = capsys.readouterr().out
    assert "the yeast is too old" in printed and "90 requests of 45 shapes" in printed
    assert printed.endswith("compiles after the warm-up: 0\n")


def test_keywords_in_voices_that_were_not_heard(tmp_path):
    assert not set(keywords.TEST_VOICES) & set(keywords.TRAINING_VOICES)
    params = keywords.train(*keywords.recordings(keywords.TRAINING_VOICES), keywords.STEPS)
    clips, labels = keywords.recordings(keywords.TEST_VOICES)
    right = keywords.count_right(params, clips, labels).item()
    print(f"{right} of {len(clips)} clips right")
    assert right >= 0.9 * len(clips)
    features = np.asarray(ew.jit(speech.log_mel)(clips))
    whole, streamed = (
        keywords.whole_clip(params, features),
        keywords.frame_by_frame(params, features),
    )
    assert_within(1e-5, streamed, whole, "Keywords, frame by frame against the whole clip")
    speech.speak("stop", "en-us+f3", 150, tmp_path / "stop.wav")
    assert keywords.spot(params, speech.read_wav(tmp_path / "stop.wav")).startswith("stop")
