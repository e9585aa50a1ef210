"""The digits classifier is exported once, and gives the same labels without its source."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
from edgewise.cli import main

DIGITS = Path(__file__).parents[2] / "examples" / "digits.py"
BACKENDS = ["xla", "reference", "iree", "stablehlo"]
BATCHES = [0, 1, 6]

DEPLOYED = f"""
import json
import numpy as np
import edgewise as ew

program, images = ew.load_program("digits.ewx"), np.load("images.npy")
compiled = [program.compile(backend) for backend in {BACKENDS}]
print(json.dumps([[predict(images[:n]).tolist() for n in {BATCHES}] for predict in compiled]))
"""


def in_numpy(params, x):
    for layer in params:
        scores = x @ np.asarray(layer["w"], np.float64) + np.asarray(layer["b"])
        x = np.maximum(scores, 0)
    return scores.argmax(1)


@pytest.mark.share(0)
def test_one_export_on_all_four_backends(tmp_path, monkeypatch, capsys):
    digits = runpy.run_path(str(DIGITS))
    training, (images, truth) = digits["load_data"]()
    params, _ = digits["train"](*training, epochs=3)
    labels = in_numpy(params, images[: max(BATCHES)])
    assert np.mean(labels == truth[: len(labels)]) > 0.8

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    ew.save("params.safetensors", params)
    flags = ["--arg", "f32[batch,64]", "--bind", "params=params.safetensors", "-o", "digits.ewx"]
    assert main(["export", f"{DIGITS}:predict", *flags]) == 0
    Path("params.safetensors").unlink()
    np.save("images.npy", images)

    done = subprocess.run([sys.executable, "-c", DEPLOYED], capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == [[labels[:n].tolist() for n in BATCHES]] * len(BACKENDS)

    capsys.readouterr()
    assert main(["check", "digits.ewx", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert {"xla/cpu", "iree", "stablehlo"} <= {row["backend"] for row in rows if row["agree"]}
