"""A run's results as a Markdown table and as a chart."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

PEERS = {
    "cpu": "`cpu`",
    "jax": "JAX",
    "numpy": "NumPy",
    "torch": "PyTorch",
    "faiss": "FAISS",
    "numba": "Numba",
    "exact": "exact shapes",
}
MEANS = {
    "rows 19 to 33": list(map(str, range(19, 34))),
    "the row `everyday`": ["everyday"],
    "the row `loops`": ["loops"],
}
"""The groups of rows whose ratios against NumPy are summed up in one figure."""


def header(peers: list[str]) -> str:
    figures = [
        "ms",
        *(f"vs {PEERS[peer]}" for peer in peers),
        "temporaries, MB (JAX's)",
        "of floor",
        "first call, s (JAX's)",
    ]
    return f"| row | work | {' | '.join(figures)} |\n|---|---|{'--:|' * len(figures)}"


def _figure(number: float) -> str:
    return (
        f"{number:.0f}" if number >= 100 else f"{number:.3g}" if number >= 10 else f"{number:.2g}"
    )


def _beside_jax(figures: dict[str, float], unit: float, digits: int) -> str:
    shown = [
        f"{figures[name] / unit:.{digits}f}" for name in ("edgewise", "jax") if name in figures
    ]
    return f"{shown[0]} ({shown[1]})" if len(shown) == 2 else "".join(shown)


def line(result: dict[str, Any], peers: list[str]) -> str:
    seconds, ratios = result["seconds"]["edgewise"], []
    for peer in peers:
        ratio = f"{_figure(result['ratios'][peer])}x" if peer in result["ratios"] else ""
        aim = result["targets"].get(peer)
        ratios.append(f"**{ratio}** (aim {aim:.3g})" if peer in result["missed"] else ratio)
    floor = result["floor_seconds"]
    cells = [
        result["row"],
        result["label"].replace("*", "\\*"),
        _figure(seconds * 1e3),
        *ratios,
        _beside_jax(result["temporary_bytes"], 1e6, 1),
        f"{floor / seconds:.0%}" if floor else "",
        _beside_jax(result["first_call_seconds"], 1, 2),
    ]
    return f"| {' | '.join(cells)} |"


def means(results: list[dict[str, Any]]) -> Iterator[str]:
    """A line for each group of rows that has run in full."""
    for group, rows in MEANS.items():
        if {result["row"] for result in results}.issuperset(rows):
            ratios = [result["ratios"]["numpy"] for result in results if result["row"] in rows]
            mean = _figure(statistics.geometric_mean(ratios))
            yield f"The geometric mean of the {len(ratios)} trials of {group} is {mean}x NumPy."


def chart(run: dict[str, Any], path: Path) -> None:
    results = run["results"]
    figure, axes = plt.subplots(figsize=(10, 1.4 + 0.3 * len(results)), layout="constrained")
    for (peer, name), marker in zip(PEERS.items(), "+osD^vx", strict=True):
        points = [(r["ratios"][peer], y) for y, r in enumerate(results) if peer in r["ratios"]]
        if points:
            label = "the cpu target" if peer == "cpu" else name
            axes.scatter(*zip(*points, strict=True), label=label, marker=marker, zorder=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}x")
    axes.set_yticks(
        range(len(results)), [f"{r['label']}  ({r['row']})" for r in results], fontsize=8
    )
    axes.set_ylim(len(results), -1)
    axes.set_xlabel("the peer's time over edgewise's: right of the line, edgewise is faster")
    axes.set_title(f"{run['machine']}, jaxlib {run['versions']['jaxlib']}", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)
