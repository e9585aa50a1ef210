import json

import checkpoints
import numpy as np
import pytest
import resnet
from examples.tiny_models import RECORDED, checkpoint
from PIL import Image
from pytorch import cases
from safetensors.numpy import save_file
from scipy import special

import edgewise as ew


@pytest.fixture(scope="module")
def model():
    return resnet.from_checkpoint(checkpoint("resnet"))


@pytest.mark.parametrize(("training", "name"), [(False, "logits"), (True, "training logits")])
def test_logits_are_those_of_pytorch(model, training, name):
    logits, _ = ew.jit(resnet.resnet)(*model, cases.picture(20), training)
    np.testing.assert_allclose(logits, RECORDED[f"resnet/{name}"], rtol=0, atol=1e-5)


@pytest.mark.share(0)
def test_an_export_runs_on_iree_with_any_batch(model, tmp_path):
    resnet.export(*model, str(tmp_path / "tiny.ewx"), size=20)
    run = ew.load_program(tmp_path / "tiny.ewx").compile(backend="iree", device="cpu")
    for batch in (1, 2):
        expected = RECORDED["resnet/logits"][:batch]
        np.testing.assert_allclose(run(cases.picture(20)[:batch]), expected, rtol=0, atol=1e-5)


def test_the_command_names_five_classes(model, tmp_path, capsys):
    save_file(checkpoint("resnet"), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate("abcde"))}))
    Image.new("L", (300, 40), 255).save(tmp_path / "white.png")
    resnet.main([str(tmp_path / "white.png"), f"--weights={tmp_path}", f"--labels={tmp_path}"])
    white = np.tile((1 - np.array(resnet.MEAN)) / resnet.DEVIATION, (1, 224, 224, 1))
    logits = ew.jit(resnet.classify, backend="reference")(*model, white.astype(np.float32))
    chances = special.softmax(np.asarray(logits)[0])
    expected = [f"{chances[i]:6.1%}  {'abcde'[i]}" for i in np.argsort(-chances)]
    assert capsys.readouterr().out.splitlines() == expected


def test_files_that_cannot_be_used(tmp_path):
    with pytest.raises(checkpoints.Unusable, match=r"has no model\.safetensors; copy it"):
        checkpoints.tensors(str(tmp_path))
    (tmp_path / "model.safetensors").write_text("not a checkpoint")
    with pytest.raises(checkpoints.Unusable, match="fetch it again"):
        checkpoints.tensors(str(tmp_path))
    with pytest.raises(checkpoints.Unusable, match="JPEG or a PNG"):
        resnet.read_picture(str(tmp_path / "model.safetensors"))
    save_file(checkpoint("gpt2"), tmp_path / "model.safetensors")
    with pytest.raises(checkpoints.Unusable, match=r"no fc\.weight"):
        resnet.from_checkpoint(checkpoints.tensors(str(tmp_path)))


def test_a_failed_download_says_what_to_do(monkeypatch):
    def unreachable(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(SystemExit, match=r"no route\nCheck the name .* into a folder"):
        checkpoints.run(lambda: resnet.main([]))
