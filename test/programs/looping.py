"""Programs with loops, branches and data-sized arrays, written with no regard to what compiles.

`make_arguments(rng, n)` gives input on which the program takes about `n` steps. The benchmark runs
them too.
"""

import math
from typing import Any, NamedTuple

import numpy as np


class Looping(NamedTuple):
    fn: Any
    make_arguments: Any
    by_element: bool
    """Whether it loops over single elements, as code for Numba does."""


LOOPING = []


def looping(make_arguments, by_element=False):
    def register(fn):
        LOOPING.append(Looping(fn, make_arguments, by_element))
        return fn

    return register


def side(n):
    return math.isqrt(n)


def dominant(rng, n):
    return rng.standard_normal((n, n)) + 2 * n * np.eye(n)


# Stencils


@looping(lambda rng, n: (rng.random(500), n))
def advect(u, steps):
    courant = 0.4
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        u = u - 0.5 * courant * (right - left) + 0.5 * courant**2 * (right - 2 * u + left)
    return u


@looping(lambda rng, n: (rng.random((48, 48)), np.zeros((48, 48)), n // 2))
def jacobi_2d(a, b, steps):
    for _ in range(1, steps):
        b[1:-1, 1:-1] = 0.2 * (
            a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1]
        )
        a[1:-1, 1:-1] = 0.2 * (
            b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1]
        )


@looping(lambda rng, n: (rng.random(300), rng.standard_normal(n)))
def vibrating_string(shape, forcing):
    previous, current = shape.copy(), shape.copy()
    pickup = np.zeros(len(forcing))
    for t, force in enumerate(forcing):
        following = np.zeros_like(current)
        following[1:-1] = (
            2 * current[1:-1]
            - previous[1:-1]
            + 0.25 * (current[2:] - 2 * current[1:-1] + current[:-2])
        )
        following[100] += 1e-3 * force
        previous, current = current, following
        pickup[t] = current[200]
    return pickup


@looping(lambda rng, n: (rng.random((side(n), side(n))),), by_element=True)
def gauss_seidel(grid):
    u = grid.copy()
    rows, columns = u.shape
    for _ in range(20):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return u


@looping(lambda rng, n: (255 * rng.random((side(n), side(n))),), by_element=True)
def dither(image):
    out = image.copy()
    height, width = out.shape
    for y in range(height):
        for x in range(width):
            old = out[y, x]
            new = 255.0 if old > 127 else 0.0
            out[y, x] = new
            error = old - new
            if x + 1 < width:
                out[y, x + 1] += error * 7 / 16
            if y + 1 < height:
                if x > 0:
                    out[y + 1, x - 1] += error * 3 / 16
                out[y + 1, x] += error * 5 / 16
                if x + 1 < width:
                    out[y + 1, x + 1] += error / 16
    return out


# Recurrences


@looping(lambda rng, n: (rng.standard_normal(n), 0.1), by_element=True)
def moving_average(x, alpha):
    y = np.empty_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = alpha * x[i] + (1 - alpha) * y[i - 1]
    return y


@looping(lambda rng, n: (0.01 * rng.standard_normal(n), 1e-6, 0.08, 0.9), by_element=True)
def garch_likelihood(returns, omega, alpha, beta):
    variance = returns.var()
    total = 0.0
    for r in returns:
        total -= 0.5 * (math.log(2 * math.pi * variance) + r * r / variance)
        variance = omega + alpha * r * r + beta * variance
    return total


@looping(lambda rng, n: (np.cumsum(rng.standard_normal(n)),))
def kalman_track(measurements):
    motion = np.array([[1.0, 1.0], [0.0, 1.0]])
    observe = np.array([1.0, 0.0])
    state, covariance = np.zeros(2), np.eye(2)
    track = []
    for z in measurements:
        state = motion @ state
        covariance = motion @ covariance @ motion.T + 0.01 * np.eye(2)
        gain = covariance @ observe / (observe @ covariance @ observe + 0.5)
        state = state + gain * (z - observe @ state)
        covariance = covariance - np.outer(gain, observe @ covariance)
        track.append(state)
    return np.array(track)


@looping(lambda rng, n: (rng.random(2), np.linspace(0, 20, n)))
def pendulum(start, times):
    def slope(y):
        return np.array([y[1], -np.sin(y[0]) - 0.1 * y[1]])

    ys = [start]
    for t0, t1 in zip(times[:-1], times[1:]):  # noqa: B905, RUF007
        h, y = t1 - t0, ys[-1]
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        ys.append(y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    return np.stack(ys)


@looping(
    lambda rng, n: (rng.standard_normal(n), rng.standard_normal(n + 1), rng.random(n) < 0.01),
    by_element=True,
)
def advantages(rewards, values, done):
    out = np.zeros_like(rewards)
    running = 0
    for t in reversed(range(len(rewards))):
        if done[t]:
            running = rewards[t] - values[t]
        else:
            running = rewards[t] + 0.99 * values[t + 1] - values[t] + 0.94 * running
        out[t] = running
    return out


@looping(lambda rng, n: (100 + np.cumsum(rng.standard_normal(n)),), by_element=True)
def trailing_stop(prices):
    holding, peak, entry, profit, trades = False, 0.0, 0.0, 0.0, 0
    for i in range(1, len(prices)):
        price = prices[i]
        if not holding and price > prices[i - 1]:
            holding, entry, peak = True, price, price
        elif holding:
            peak = max(peak, price)
            if price < peak - 2 or price > entry + 10:
                profit += price - entry
                trades += 1
                holding = False
    return profit, trades


# Triangular solves and factors


@looping(lambda rng, n: (dominant(rng, 4 * side(n)), rng.random(4 * side(n))))
def forward_substitution(lower, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


@looping(lambda rng, n: (np.cov(rng.standard_normal((side(n), 4 * side(n)))),))
def cholesky(a):
    n = a.shape[0]
    factor = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j] - np.dot(factor[i, :j], factor[j, :j])
            if i == j:
                assert rest > 0, "the matrix is not positive definite"
                factor[i, j] = np.sqrt(rest)
            else:
                factor[i, j] = rest / factor[j, j]
    return factor


@looping(
    lambda rng, n: (rng.random(n), 4 + rng.random(n), rng.random(n), rng.random(n)), by_element=True
)
def thomas(below, diagonal, above, rhs):
    n = len(rhs)
    b, d = diagonal.copy(), rhs.copy()
    for i in range(1, n):
        w = below[i] / b[i - 1]
        b[i] -= w * above[i - 1]
        d[i] -= w * d[i - 1]
    x = np.empty(n)
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - above[i] * x[i + 1]) / b[i]
    return x


@looping(lambda rng, n: (rng.standard_normal((side(n), side(n))), rng.random(side(n))))
def eliminate(matrix, rhs):
    a = np.column_stack([matrix, rhs])
    n = len(rhs)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if a[pivot, k] == 0:
            raise ValueError("the matrix is singular")
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k:] -= np.outer(a[k + 1 :, k] / a[k, k], a[k, k:])
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        x[i] = (a[i, -1] - a[i, i + 1 : n] @ x[i + 1 :]) / a[i, i]
    return x


# Dynamic programming


@looping(lambda rng, n: (rng.integers(4, size=side(n)), rng.integers(4, size=side(n) + 7)), True)
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


@looping(
    lambda rng, n: (
        np.log(rng.dirichlet(np.ones(8), 8)),
        np.log(rng.dirichlet(np.ones(20), 8)),
        rng.integers(20, size=n),
    )
)
def viterbi(transition, emission, seen):
    steps, states = len(seen), len(transition)
    back = np.zeros((steps, states), dtype=int)
    score = emission[:, seen[0]] - np.log(states)
    for t in range(1, steps):
        candidates = score[:, None] + transition
        back[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + emission[:, seen[t]]
    path = np.empty(steps, dtype=int)
    path[-1] = score.argmax()
    for t in range(steps - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path, score.max()


@looping(lambda rng, n: (rng.standard_normal(side(n)), rng.standard_normal(side(n))), True)
def time_warp(s, t):
    n, m = len(s), len(t)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            nearest = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(s[i - 1] - t[j - 1]) + nearest
    path = np.zeros((n + m, 2), dtype=np.int64)
    i, j, length = n, m, 0
    while i > 0 and j > 0:
        path[length, 0], path[length, 1] = i - 1, j - 1
        length += 1
        diagonal, up, left = cost[i - 1, j - 1], cost[i - 1, j], cost[i, j - 1]
        if diagonal <= up and diagonal <= left:
            i, j = i - 1, j - 1
        elif up <= left:
            i -= 1
        else:
            j -= 1
    return cost[n, m], path[:length][::-1]


@looping(lambda rng, n: (rng.integers(1, 30, n // 200), rng.integers(1, 99, n // 200)), True)
def knapsack(weights, values, capacity=200):
    n = len(weights)
    best = np.zeros((n + 1, capacity + 1), dtype=np.int64)
    for i in range(1, n + 1):
        for room in range(capacity + 1):
            best[i, room] = best[i - 1, room]
            if weights[i - 1] <= room:
                with_it = best[i - 1, room - weights[i - 1]] + values[i - 1]
                if with_it > best[i, room]:
                    best[i, room] = with_it
    taken = np.zeros(n, dtype=np.bool_)
    room = capacity
    for i in range(n, 0, -1):
        if best[i, room] != best[i - 1, room]:
            taken[i - 1] = True
            room -= weights[i - 1]
    return best[n, capacity], taken


# Iterating until convergence


def laplacian(n):
    return 2.01 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)


@looping(lambda rng, n: (laplacian(100), rng.random(100), n))
def conjugate_gradient(a, b, most):
    x = np.zeros_like(b)
    r = b - a @ x
    p = r.copy()
    old = r @ r
    for _ in range(most):
        step = a @ p
        alpha = old / (p @ step)
        x += alpha * p
        r -= alpha * step
        new = r @ r
        if np.sqrt(new) < 1e-12:
            break
        p = r + (new / old) * p
        old = new
    return x


@looping(lambda rng, n: ((rng.random((60, 60)) < 0.1) + np.eye(60),))
def pagerank(links, damping=0.99):
    n = len(links)
    follow = links / links.sum(axis=0)
    rank = np.ones(n) / n
    change = np.inf
    while change > 1e-13:
        new = damping * (follow @ rank) + (1 - damping) / n
        change = np.abs(new - rank).sum()
        rank = new
    return rank


def eccentric_anomaly(mean, eccentricity):
    guess = mean if eccentricity < 0.8 else np.pi
    for _ in range(50):
        step = (guess - eccentricity * np.sin(guess) - mean) / (1 - eccentricity * np.cos(guess))
        guess -= step
        if abs(step) < 1e-12:
            return guess
    raise RuntimeError("Kepler's equation did not converge")


@looping(lambda rng, n: (2 * np.pi * rng.random(n), 0.95 * rng.random(n)), by_element=True)
def kepler(means, eccentricities):
    out = np.empty(len(means))
    for i in range(len(means)):
        out[i] = eccentric_anomaly(means[i], eccentricities[i])
    return out


@looping(lambda rng, n: (np.linspace(-2, 1, side(n)), np.linspace(-1, 1, side(n))), True)
def mandelbrot(xs, ys):
    counts = np.zeros((len(ys), len(xs)), dtype=np.int32)
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            re, im, n = 0.0, 0.0, 0
            while re * re + im * im <= 4 and n < 100:
                re, im = re * re - im * im + x, 2 * re * im + y
                n += 1
            counts[row, column] = n
    return counts


# Greedy selection


@looping(lambda rng, n: (rng.standard_normal((n // 10, 3)),))
def farthest_points(points, count=200):
    chosen = np.zeros(count, dtype=np.int64)
    distance = np.full(len(points), np.inf)
    for k in range(1, count):
        offset = points - points[chosen[k - 1]]
        distance = np.minimum(distance, (offset**2).sum(axis=1))
        chosen[k] = np.argmax(distance)
    return chosen


def boxes(rng, n):
    corners = 200 * rng.random((n, 2))
    return np.hstack([corners, corners + 10 + 30 * rng.random((n, 2))])


@looping(lambda rng, n: (boxes(rng, n // 20), rng.random(n // 20)))
def suppress(boxes, scores, limit=0.3):
    order = np.argsort(-scores)
    x1, y1, x2, y2 = boxes[order].T
    area = (x2 - x1) * (y2 - y1)
    keep = np.ones(len(order), dtype=bool)
    for i in range(len(order)):
        if not keep[i]:
            continue
        width = np.minimum(x2[i], x2[i + 1 :]) - np.maximum(x1[i], x1[i + 1 :])
        height = np.minimum(y2[i], y2[i + 1 :]) - np.maximum(y1[i], y1[i + 1 :])
        shared = np.maximum(width, 0) * np.maximum(height, 0)
        keep[i + 1 :] &= shared / (area[i] + area[i + 1 :] - shared) <= limit
    return order[keep]


@looping(lambda rng, n: (n * rng.random(n), 20 * rng.random(n)), by_element=True)
def schedule_jobs(starts, lengths):
    ends = starts + lengths
    accepted = []
    free_from = -np.inf
    for job in np.argsort(ends):
        if starts[job] >= free_from:
            accepted.append(job)
            free_from = ends[job]
    return np.array(accepted)


# Clipping outliers


@looping(lambda rng, n: (rng.standard_t(3, 10 * n),))
def sigma_clip(x, sigmas=3.0):
    while True:
        kept = x[np.abs(x - np.median(x)) < sigmas * x.std()]
        if len(kept) == len(x):
            break
        x = kept
    return x.mean(), x.std(), len(x)


@looping(lambda rng, n: (rng.standard_t(2, n),))
def hampel(x, half=5):
    cleaned = x.copy()
    for i in range(half, len(x) - half):
        window = x[i - half : i + half + 1]
        middle = np.median(window)
        if abs(x[i] - middle) > 3 * 1.4826 * np.median(np.abs(window - middle)):
            cleaned[i] = middle
    return cleaned


# Statistics by group


@looping(lambda rng, n: (37 * rng.integers(500, size=10 * n), rng.standard_normal(10 * n)))
def standardize_by_group(ids, values):
    names, group, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    means = np.bincount(group, values) / sizes
    spread = np.sqrt(np.bincount(group, (values - means[group]) ** 2) / sizes)
    return names, (values - means[group]) / np.where(spread > 0, spread, 1)[group]


@looping(lambda rng, n: (rng.integers(100, size=n), rng.lognormal(size=n)))
def top_sales_by_shop(shops, amounts, count=100):
    summary = np.full((count, 2), np.nan)
    for shop in range(count):
        sales = amounts[shops == shop]
        if sales.size >= 3:
            summary[shop] = np.median(sales), np.sort(sales)[-3:].sum()
    return summary
