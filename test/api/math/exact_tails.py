"""The incomplete gamma and beta functions, zeta and polygamma in mpmath, and where to try them.

Each oracle gives the value, for a tail its complement too, and then the derivatives.
mpmath's own functions give up on large parameters, so these are written out.
"""

import mpmath as mp
import numpy as np

LARGE = 1e6


def digits(*xs):
    """Enough for the cancellation that numbers of these sizes can cause."""
    return mp.workdps(50 + int(mp.log10(max(*xs, 1) / min(*xs, 1))))


def nearer_tail(log_density, x, mean, deviation):
    """Of a bell curve, by integration. It is negative for the upper tail."""
    step = deviation / (1 + abs(x - mean) / deviation) * (1 if x > mean else -1)
    top, outer = log_density(x), mp.mp.dps
    if top < -2000:
        return -mp.sign(step) * mp.exp(top)

    def relative(t):
        with mp.workdps(outer):
            return mp.exp(log_density(x + step * t) - top)

    with mp.workdps(25):
        area = mp.quad(relative, [0, 4, 16, 64], method="gauss-legendre")
    return -area * step * mp.exp(top)


def gamma_tail(a, x):
    """P if x is below a, and else -Q."""
    if a > LARGE:
        scale = mp.loggamma(a)
        return nearer_tail(lambda t: (a - 1) * mp.log(t) - t - scale, x, a, mp.sqrt(a))
    if x > a + 100:  # Legendre's continued fraction.
        total = 0
        for k in range(int(200 + 3 * mp.sqrt(a)), 0, -1):
            total = k * (k - a) / (x + 2 * k + 1 - a - total)
        return -mp.exp(a * mp.log(x) - x - mp.loggamma(a)) / (x + 1 - a - total)
    with mp.extradps(50):
        lower = mp.hyp1f1(1, a + 1, x, maxterms=10**6)
        return lower * mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) - (x > a)


def igamma(a, x):
    with digits(a, x):
        tail, step = gamma_tail(a, x), min(a, mp.sqrt(a)) * mp.mpf(10) ** -20
        density = mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))
        if a > LARGE:  # That tail has only 25 digits.
            step *= 10**10
        steps = step * (1 if a >= x else -1) * np.arange(3)  # They stay on one side of x.
        by_a = np.dot([-3, 4, -1], [tail, *(gamma_tail(a + h, x) for h in steps[1:])]) / steps[2]
        return tail + (x > a), (x <= a) - tail, by_a, density


def beta_fraction(a, b, x):
    """DLMF 8.17.22, by Lentz's method, without the leading factor."""
    total, c, d = mp.mpf(1), mp.mpf(1), mp.mpf(0)
    for m in range(10_000):
        before = total
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        for term in (odd, even):
            c, d = 1 + term / c, 1 / (1 + term * d)
            total *= c * d
        if abs(total / before - 1) < 1e-25:
            return 1 / total
    raise ArithmeticError(f"no convergence at {a, b, x}")


def betainc(a, b, x):
    with digits(a, b, x):
        scale = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)

        def log_density(t):
            return (a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - scale

        density = mp.exp(log_density(x))
        if min(a, b) > LARGE:
            tail = nearer_tail(log_density, x, a / (a + b), mp.sqrt(a * b / (a + b) ** 3))
            return tail + (tail < 0), (tail >= 0) - tail, density
        front, is_mirrored = density * x * (1 - x), x > 0.5
        a, b, x = (b, a, 1 - x) if is_mirrored else (a, b, x)
        if a < 1 and b * x < 10:  # The complement of this may need every digit.
            term = lower = front / a
            for k in range(4 * mp.mp.dps):
                term *= (a + b + k) * x / (a + 1 + k)
                lower += term
            tails = lower, 1 - lower
        elif x < (a + 1) / (a + b + 2):
            tails = (lower := front / a * beta_fraction(a, b, x)), 1 - lower
        else:
            tails = 1 - (upper := front / b * beta_fraction(b, a, 1 - x)), upper
        return *(tails[::-1] if is_mirrored else tails), density


def hurwitz(s, q):
    """mpmath's is accurate only beside 1, and not beside its result."""
    if q < 0:
        return mp.fsum((q + k) ** -s for k in range(int(-q) + 1)) + hurwitz(s, q % 1)
    end = q + 200
    terms = (
        mp.bernoulli(2 * k) / mp.factorial(2 * k) * mp.rf(s, 2 * k - 1) * end ** (1 - 2 * k)
        for k in range(1, 20)
    )
    rest = end**-s * (end / (s - 1) + 0.5 + mp.fsum(terms)) if s < end else 0
    return mp.fsum((q + k) ** -s for k in range(200)) + rest


def zeta(s, q):
    with mp.workdps(50):
        return hurwitz(s, q), -s * hurwitz(s + 1, q)


def polygamma(n, x):
    with mp.workdps(50):
        return [(-1) ** int(k + 1) * mp.factorial(k) * hurwitz(k + 1, x) for k in (n, n + 1)]


class Draws:
    """Arguments of each size that a type holds, with most where the result is not 0 or 1."""

    def __init__(self, dtype, count, seed=0):
        self.rng, self.count = np.random.default_rng(seed), count
        self.decades = -np.log10(float(np.finfo(dtype).tiny)) - 0.3

    def either(self, *choices):
        return np.choose(self.rng.integers(len(choices), size=self.count), choices)

    def sizes(self, low=None, high=None):
        if low is None:
            everything = self.sizes(-self.decades, self.decades)
            return self.either(everything, self.sizes(-4, 20), self.sizes(-3, 4), self.sizes(-1, 1))
        return 10 ** self.rng.uniform(low, high, self.count)

    def deviations(self):
        return self.rng.normal(size=self.count) * self.rng.choice([0.1, 1, 3, 15], self.count)

    def igamma(self):
        a = self.sizes()
        near = a * np.exp(self.deviations() / np.sqrt(a + 1))
        return a, self.either(near, near, self.sizes(), self.sizes(-1, 1))

    def betainc(self):
        a, b = self.sizes(), self.sizes()
        logit = np.log(a + 1) - np.log(b + 1) + self.deviations() / np.sqrt(np.minimum(a, b) + 1)
        near, anywhere = 1 / (1 + np.exp(-logit)), self.rng.random(self.count)
        return a, b, self.either(near, near, anywhere, self.sizes(-self.decades, 0))

    def zeta(self):
        s = 1 + self.either(self.sizes(-15, 0), self.sizes(-1, 1), self.sizes(0, 3))
        return s, self.either(self.sizes(), self.sizes(-1, 2))

    def polygamma(self):
        n = np.ceil(self.either(self.sizes(-1, 1), self.sizes(0, 3)))
        return n, self.either(self.sizes(), n * self.sizes(-1, 0.5))
