"""An LSTM whose cell state is clipped to [-50, 50], scanned over a sequence, with its gradient.

Usage: python examples/clipped_lstm.py
"""

import numpy as np

import edgewise as ew

LIMIT = 50


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def cell(params, state, x):
    h, c = state
    gates = np.concatenate([x, h], axis=-1) @ params["w"] + params["b"]
    admit, forget, emit, candidate = np.split(gates, 4, axis=-1)
    c = np.clip(sigmoid(forget) * c + sigmoid(admit) * np.tanh(candidate), -LIMIT, LIMIT)
    return sigmoid(emit) * np.tanh(c), c


def run(params, xs):
    """The outputs and the cell states for `xs`, whose axes are time, batch and features."""

    def step(state, x):
        state = cell(params, state, x)
        return state, state

    start = np.zeros((xs.shape[1], len(params["b"]) // 4), xs.dtype)
    return ew.scan(step, (start, start), xs)[1]


def loss(params, xs, targets):
    outputs, cells = run(params, xs)
    return np.mean((outputs - targets) ** 2) + 1e-4 * np.mean(cells**2)


loss_and_gradient = ew.jit(ew.value_and_grad(loss))


def main():
    rng = np.random.default_rng(0)
    xs = rng.standard_normal((100, 8, 4))
    targets = np.tanh(np.cumsum(xs, axis=0)[..., :3] / 8)
    params = {"w": rng.standard_normal((4 + 3, 4 * 3)) / 4, "b": np.zeros(4 * 3)}
    optimizer = ew.optim.Adamax(0.05)
    state = optimizer.init(params)
    for step in range(101):
        value, gradient = loss_and_gradient(params, xs, targets)
        params, state = optimizer.update(params, gradient, state)
        if step % 25 == 0:
            print(f"step {step}: loss {value:.4f}")


if __name__ == "__main__":
    main()
