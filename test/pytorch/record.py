"""Records what PyTorch computes for cases.py, in the folder `recorded`.

It needs torch, transformers and sentence-transformers, and not edgewise:

    python test/pytorch/record.py [layers] [cross_entropy] [tiny] [published]
"""

import sys

import cases
import numpy as np
import sentence_transformers
import torch
import torch_layers
import torch_models
import transformers
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file


def layers():
    """Each case's outputs, and the gradients of their probed sum, in float64."""
    for name, case in cases.CASES.items():
        inputs = {k: torch.tensor(x, requires_grad=True) for k, x in case.inputs().items()}
        outputs = getattr(torch_layers, case.layer)(**inputs, **case.options)
        sum((y * torch.tensor(cases.probe(y.shape))).sum() for y in outputs).backward()
        yield from ((f"{name}/{i}", y.detach()) for i, y in enumerate(outputs))
        yield from ((f"{name}/{k}", x.grad) for k, x in inputs.items() if x.grad is not None)


def cross_entropy():
    """For each kind of label, all its losses, and the gradients of their probed sums."""
    for kind in cases.LABELS:
        losses, gradients = [], []
        for logits, labels, options in cases.cross_entropies(kind):
            x = torch.tensor(logits, requires_grad=True)
            labels = labels if labels.dtype == float else labels.astype(int)
            given = {k: v for k, v in options.items() if v is not None}
            given |= {k: torch.tensor(v) for k, v in given.items() if k == "weight"}
            y = torch.nn.functional.cross_entropy(x, torch.tensor(labels), **given)
            (y * torch.tensor(cases.probe(y.shape))).sum().backward()
            losses.append(y.detach().ravel())
            gradients.append(x.grad)
        yield f"{kind}/losses", torch.cat(losses)
        yield f"{kind}/gradients", torch.stack(gradients)


def classify(model, pixels):
    return model(torch.tensor(pixels).movedim(-1, 1)).logits


def tiny():
    """Small random models. Their tensors' shapes are stored, and the numbers come from a seed."""

    def filled(prefix, model, tensors):
        shapes = {name: tuple(x.shape) for name, x in tensors.items()}
        torch_models.fill(tensors, cases.random_tensors(shapes))
        return model, [(f"{prefix} shape/{name}", shape) for name, shape in shapes.items()]

    model, shapes = filled("resnet", *torch_models.resnet(**cases.TINY_RESNET))
    yield from shapes
    yield "resnet/logits", classify(model, cases.picture(20)).detach()
    yield "resnet/training logits", classify(model.train(), cases.picture(20)).detach()
    model, shapes = filled("gpt2", *torch_models.gpt2(**cases.TINY_GPT2))
    yield from shapes
    tokens, logits = torch_models.greedy(model, cases.TINY_PROMPT, cases.TINY_NEW_TOKENS)
    yield from [("gpt2/tokens", tokens), ("gpt2/logits", logits)]
    model, shapes = filled("bert", *torch_models.bert(**cases.TINY_BERT))
    yield from shapes
    yield "bert/vectors", torch_models.sentence_vectors(model, cases.TINY_TEXTS)


def published():
    model, tensors = torch_models.resnet()
    checkpoint = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    torch_models.fill(tensors, load_file(checkpoint))
    yield "resnet/logits", classify(model, cases.picture(224)).detach()
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    for i, prompt in enumerate(cases.PROMPTS):
        tokens, logits = torch_models.greedy(model, tokenizer.encode(prompt), cases.NEW_TOKENS)
        yield from [(f"gpt2/tokens {i}", tokens), (f"gpt2/logits {i}", logits[::200])]
    model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    assert model.max_seq_length == cases.LONGEST_TEXT
    yield "minilm/vectors", model.encode(cases.TEXTS)


if __name__ == "__main__":
    parts = {"layers": layers, "cross_entropy": cross_entropy, "tiny": tiny, "published": published}
    cases.RECORDED.mkdir(exist_ok=True)
    for part in sys.argv[1:] or parts:
        arrays = {name: np.asarray(x).copy(order="C") for name, x in parts[part]()}
        libraries = torch, transformers, sentence_transformers
        versions = {"made with": ", ".join(f"{x.__name__} {x.__version__}" for x in libraries)}
        save_file(arrays, cases.RECORDED / f"{part}.safetensors", versions)
        print(f"{part}: {len(arrays)} arrays")
