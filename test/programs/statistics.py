"""Statistics and finance, as people write them in NumPy.

Never change a program to make it pass: fix the compiler.
"""

import numpy as np
from programs.catalog import program


@program(lambda r: (np.where(r.random((20, 4)) < 0.1, np.nan, r.standard_normal((20, 4))),))
def robust_scale(data):
    data = np.array(data, dtype=float)
    median = np.nanmedian(data, axis=0)
    q1, q3 = np.nanpercentile(data, [25, 75], axis=0)
    iqr = q3 - q1
    iqr[iqr == 0] = 1.0
    data -= median
    data /= iqr
    data[np.isnan(data)] = 0.0
    return data, np.corrcoef(data, rowvar=False)


@program(lambda r: (r.standard_normal(25), r.standard_normal(18) + 0.5))
def two_sample_tests(a, b):
    t = (a.mean() - b.mean()) / np.sqrt(a.var(ddof=1) / a.size + b.var(ddof=1) / b.size)
    pooled = np.concatenate([a, b])
    cdf_a = np.searchsorted(np.sort(a), pooled, side="right") / len(a)
    cdf_b = np.searchsorted(np.sort(b), pooled, side="right") / len(b)
    return np.array([t, np.max(np.abs(cdf_a - cdf_b))])


@program(lambda r: (r.random(15) ** 3,))
def benjamini_hochberg(p_values, alpha=0.05):
    p = np.asarray(p_values, dtype=np.float64)
    n = p.shape[0]
    order = np.argsort(p)
    scaled = p[order] * n / np.arange(1, n + 1)
    scaled = np.minimum.accumulate(scaled[::-1])[::-1]
    adjusted = np.empty(n)
    adjusted[order] = np.minimum(scaled, 1)
    return adjusted, adjusted < alpha


@program(lambda r: (r.random(9) ** 3,))
def count_discoveries(p):
    n = p.size
    order = p.argsort()
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum.accumulate((p[order] * n / np.arange(1, n + 1))[::-1])[::-1]
    return adjusted.clip(max=1), np.sum(adjusted < 0.05)


@program(lambda r: (100 + r.normal(size=14).cumsum(),))
def drawdown(prices):
    peaks = np.maximum.accumulate(prices)
    end = np.argmax(1 - prices / peaks)
    start = np.argmax(prices[: end + 1])
    returns = np.diff(np.log(prices))
    return start, end, returns[returns < 0].std() * np.sqrt(252)


@program(lambda r: (100 * np.exp(np.cumsum(r.standard_normal(40) / 50)),))
def drawdown_report(prices, window=5):
    returns = np.diff(np.log(prices), prepend=np.log(prices[0]))
    average = np.full_like(prices, np.nan)
    average[window - 1 :] = np.convolve(prices, np.ones(window) / window, mode="valid")
    position = np.roll(np.where(prices > average, 1, -1), 1)
    position[:window] = 0
    equity = np.cumprod(1 + position * returns)
    drawdown = 1 - equity / np.maximum.accumulate(equity)
    cutoff = np.quantile(returns, 0.1)
    shortfall = returns[returns <= cutoff].mean()
    typical_gain = np.median(returns[returns > 0])
    slope, _ = np.polyfit(np.arange(len(prices)), equity, 1)
    return drawdown.max(), int(drawdown.argmax()), shortfall, typical_gain, slope
