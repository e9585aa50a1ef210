"""Records 100 steps of PyTorch's GradScaler in grad_scaler.json. It needs torch, and no edgewise.

The model is one float16 product. Its inputs are so small that without a scale most of the gradient
would underflow, but for a few batches that overflow, and one with a NaN.
"""

import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("grad_scaler.json")
START = np.float32([0.5, -1, 2, 0.25])
GROWTH_INTERVAL, CLIP, LOSS_WEIGHT = 7, 3e-7, 2.0**-18


def batches():
    steps, columns = np.ogrid[:100, :4]
    x = ((steps * 7 + columns * 13) % 31 - 15) / 256
    x[[10, 11, 40, 77]] *= 2**13
    x[60, 1] = np.nan
    return x.astype(np.float16), np.float32((steps + columns) % 5 - 1)


def record(make):
    w = torch.tensor(START, requires_grad=True)
    optimizer = make([w])
    scaler = torch.amp.GradScaler("cpu", growth_interval=GROWTH_INTERVAL)
    scales, weights = [], []
    for x, y in zip(*map(torch.tensor, batches()), strict=True):
        optimizer.zero_grad()
        loss = (((w.half() * x).float() - y) ** 2).sum() * LOSS_WEIGHT
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_value_([w], CLIP)
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
        weights.append(w.tolist())
    return {"scales": scales, "every tenth": weights[9::10]}


if __name__ == "__main__":
    import torch

    recorded = {
        "made with": f"torch {torch.__version__}",
        "Adamax": record(lambda w: torch.optim.Adamax(w, 0.01, eps=1e-8)),
        "Adam": record(lambda w: torch.optim.AdamW(w, 0.01, eps=1e-8, weight_decay=0.1)),
        "SGD": record(lambda w: torch.optim.SGD(w, 5000, momentum=0.9)),
    }
    RECORDED.write_text(json.dumps(recorded) + "\n")
