"""The training examples, run as their users run them."""

import importlib.util
import re
from pathlib import Path

import pytest
import quantized_digits
from oracles import assert_same

import edgewise as ew


def example(name):
    path = Path(__file__).parents[2] / "examples" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.share(0)
def test_digits_resumes_after_an_interruption_and_reaches_97_percent(tmp_path, monkeypatch, capsys):
    digits = example("digits")
    step = digits.step

    def interrupted(params, state, *batch):
        if state.step.item() == 50:
            raise KeyboardInterrupt
        return step(params, state, *batch)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="interrupted"):
        patch.setattr(digits, "step", interrupted)
        digits.main(["--output", str(tmp_path)])
    digits.main(["--output", str(tmp_path)])
    printed = capsys.readouterr()
    assert "resuming after epoch 2" in printed.out
    assert "60/60" in printed.err
    assert float(re.search(r"([\d.]+)% of 450 held-out", printed.out)[1]) >= 97
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")

    training, _ = digits.load_data()
    _, resumed = digits.train(*training, checkpoint=tmp_path / "model.safetensors")
    assert resumed[:5] == digits.train(*training, epochs=5)[1]


def test_embedding_learns_the_topics_and_changes_only_its_rows(capsys):
    example("embedding").main(["--rows", "20000"])
    printed = capsys.readouterr().out
    assert "100% of the items" in printed
    assert "400 of 20000 rows changed" in printed


@pytest.mark.share(0)
def test_quantized_digits_resumes_to_the_same_bits_and_is_within_a_point(
    tmp_path, monkeypatch, capsys
):
    def interrupted(layers, state, *batch):
        if state.step.item() == 150:
            raise KeyboardInterrupt
        return step(layers, state, *batch)

    step = quantized_digits.step
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="interrupted"):
        patch.setattr(quantized_digits, "step", interrupted)
        quantized_digits.main(["--output", str(tmp_path)])
    quantized_digits.main(["--output", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "resuming after epoch 7" in printed
    of_int8, of_floats = map(float, re.findall(r"([\d.]+)%", printed))
    assert of_int8 >= of_floats - 1 and of_floats >= 97

    training, _ = quantized_digits.digits.load_data()
    _, state = quantized_digits.train(*training, 60, tmp_path / "unbroken.safetensors")
    assert state.skipped > 0, "the loss scale never had to adapt"
    resumed, unbroken = (ew.load(tmp_path / f"{x}.safetensors") for x in ("model", "unbroken"))
    assert_same(ew.tree.leaves(resumed), ew.tree.leaves(unbroken))
