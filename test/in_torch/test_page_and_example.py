import subprocess
import sys

import torch
import torch_generate
from snippets import ROOT, run_page

import edgewise as ew


def test_the_manuals_page(tmp_path):
    run_page(ROOT / "docs" / "pytorch.md", tmp_path)


def test_the_example_writes_three_different_lines():
    command = [sys.executable, torch_generate.__file__, "--steps", "20", "A "]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(set(lines)) == 3 and all(x.startswith("A ") and len(x) == 62 for x in lines)


@torch.inference_mode()
def test_each_token_is_among_the_models_best():
    torch.manual_seed(0)
    model, prompts = torch_generate.ByteModel(8), torch.tensor([[1], [2]])
    settings = {"temperature": 2.0, "top_k": 3, "top_p": 1.0}
    tokens = torch_generate.generate(model, prompts, 30, ew.random.key(0), **settings)
    best = model(tokens[:, :-1]).topk(3).indices
    hits = best == tokens[:, 1:, None]
    assert hits.any(dim=2).all() and hits.any(dim=(0, 1)).all()


def test_only_to_torch_imports_torch():
    code = """
import sys, edgewise as ew
ew.to_torch, ew.from_dlpack(ew.jit(lambda x: -x)(ew.asarray([1.0])))
assert "torch" not in sys.modules
ew.to_torch(abs)
assert "torch" in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", code], check=True)
