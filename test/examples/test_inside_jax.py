import re
import runpy
import sys
from pathlib import Path


def test_both_versions_learn_the_same_and_are_timed(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["inside_jax.py", "--vocabulary", "5000", "--repeats", "3"])
    script = Path(__file__).parents[2] / "examples" / "inside_jax.py"
    runpy.run_path(str(script), run_name="__main__")
    out = capsys.readouterr().out
    assert re.findall(r"(.*): [\d.]+ ms a step", out) == ["JAX and optax", "with edgewise"]
    assert "same words: 128 of 128" in out and float(out.split()[-1]) < 1e-4
