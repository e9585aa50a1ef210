import json

import checkpoints
import minilm
import numpy as np
import pytest
import serve
import tokenizers
from examples.tiny_models import RECORDED, checkpoint
from pytorch.cases import TINY_BERT, TINY_TEXTS
from safetensors.numpy import save_file

import edgewise as ew

HEADS = TINY_BERT["num_attention_heads"]


@pytest.fixture
def folder(tmp_path):
    """A model whose words are the numbers of their tokens."""
    words = {str(i): i for i in range(TINY_BERT["vocab_size"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("2", 2), ("1", 1))
    tokenizer.enable_padding(length=12)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    save_file(checkpoint("bert"), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(TINY_BERT))
    (tmp_path / "sentences.txt").write_text("41 7 7 20\n9\n\n30 4 49\n")
    return tmp_path


def test_padded_vectors_are_those_of_pytorch(compiles):
    params = minilm.from_checkpoint(checkpoint("bert"))
    encode = ew.jit(minilm.encode, static_argnames="heads", dynamic=serve.AXES)
    for part in np.s_[:, :], np.s_[[1, 2, 1, 2], :5]:
        found = encode(params, TINY_TEXTS[part], TINY_TEXTS[part] != 0, HEADS)
        np.testing.assert_allclose(found, RECORDED["bert/vectors"][part[0]], rtol=0, atol=1e-6)
    assert len(compiles) == 1


def test_a_long_text_is_cut_before_its_end_mark(folder):
    tokens, mask = minilm.tokenize(minilm.read_tokenizer(str(folder)), ["5 6 7 8", "", "9"], 4)
    assert tokens.tolist() == [[1, 5, 6, 2], [1, 2, 0, 0], [1, 9, 2, 0]]
    assert np.array_equal(mask, tokens != 0)


def test_the_command_finds_a_sentence_and_serves_every_shape(folder, capsys, on_reference):
    files = f"--weights={folder}", f"--sentences={folder / 'sentences.txt'}"
    serve.main(["30 4 49", *files, "--batch=2", "--length=6", "--top-k=1", "--rounds=1"])
    printed = capsys.readouterr().out
    assert "1.00  30 4 49\n\n10 requests of 10 shapes on 4 threads" in printed


def test_sizes_past_the_limits_are_refused(on_reference):
    params = minilm.from_checkpoint(checkpoint("bert"))
    with pytest.raises(checkpoints.Unusable, match="at most 16 tokens"):
        serve.Service(params, HEADS, 2, 17, 1)
    with pytest.raises(checkpoints.Unusable, match="2 texts of 6 tokens"):
        serve.Service(params, HEADS, 2, 6, 1).embed(TINY_TEXTS, TINY_TEXTS != 0)
