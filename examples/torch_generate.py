"""A PyTorch model's generation loop, with edgewise's sampler in it.

The model learns the letters of sentences.txt in a few seconds, so nothing is downloaded.

Usage: python examples/torch_generate.py [--temperature 0.8] [--top-k 10] [--top-p 0.95] [PROMPT]
"""

import argparse
from pathlib import Path

import torch

import edgewise as ew

TEXT = Path(__file__).with_name("sentences.txt")


@ew.to_torch
@ew.jit(static_argnames="top_k")
def sample(key, logits, temperature, top_k, top_p):
    """The next key, and a token for each row. A new temperature or top_p does not compile again."""
    key, now = ew.random.split(key)
    tokens = ew.random.categorical(now, logits, temperature=temperature, top_k=top_k, top_p=top_p)
    return key, tokens


class ByteModel(torch.nn.Module):
    def __init__(self, width=96):
        super().__init__()
        self.embedding = torch.nn.Embedding(256, width)
        self.recurrence = torch.nn.GRU(width, width, batch_first=True)
        self.head = torch.nn.Linear(width, 256)

    def forward(self, tokens):
        return self.head(self.recurrence(self.embedding(tokens))[0])


def train(text, steps):
    model, data = ByteModel(), torch.tensor(list(text))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    windows = data.unfold(0, 33, 1)
    for _ in range(steps):
        batch = windows[torch.randint(len(windows), (32,))]
        loss = torch.nn.functional.cross_entropy(model(batch[:, :-1]).mT, batch[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


@torch.inference_mode()
def generate(model, tokens, count, key, *, temperature, top_k, top_p):
    for _ in range(count):
        logits = model(tokens)
        key, chosen = sample(key, logits[:, -1], temperature, top_k, top_p)
        tokens = torch.cat([tokens, chosen[:, None]], dim=1)
    return tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The ")
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--top-k", type=int, default=10)
    parser.add_argument("--top-p", type=float, default=0.95)
    parser.add_argument("--steps", type=int, default=200, help="of training")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    model = train(" ".join(TEXT.read_text(encoding="utf-8").split()).encode(), args.steps)
    prompts = torch.tensor([list((args.prompt or " ").encode())] * 3)
    settings = {"temperature": args.temperature, "top_k": args.top_k, "top_p": args.top_p}
    rows = generate(model.bfloat16(), prompts, 60, ew.random.key(args.seed), **settings)
    for row in rows.tolist():
        print(bytes(row).decode(errors="replace"))


if __name__ == "__main__":
    main()
