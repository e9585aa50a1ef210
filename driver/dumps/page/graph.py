"""Draws a function's data flow as SVG, from its parameters down to its results."""

from __future__ import annotations

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from html import escape

from edgewise.driver.dumps.page.lines import Places
from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value

MOST_OPS = 400
_WIDTH, _HEIGHT, _COLUMN, _ROW = 124, 32, 140, 50
_LONGEST_LABEL = 18


@dataclass(eq=False)
class _Node:
    title: str
    detail: str
    place: int | None = None
    inputs: list[_Node] = field(default_factory=list)
    row: int = 0
    x: float = 0


def draw(function: Function, places: Places) -> str:
    """An op with regions is one node."""
    if len(function.ops) > MOST_OPS:
        return f"<p>{len(function.ops)} ops are too many to draw; the limit is {MOST_OPS}.</p>"
    nodes = _nodes(function, places)
    _lay_out(nodes)
    width = max(node.x for node in nodes) + _COLUMN + 40
    height = (max(node.row for node in nodes) + 1) * _ROW
    edges = [_edge(source, node) for node in nodes for source in dict.fromkeys(node.inputs)]
    return (
        f'<svg width="{width:.0f}" height="{height}" viewBox="-8 -8 {width:.0f} {height}">'
        + "".join([*edges, *map(_box, nodes)])
        + "</svg>"
    )


def _nodes(function: Function, places: Places) -> list[_Node]:
    made_by: dict[Value, _Node] = {x: _Node(f"%{x.name}", str(x.type)) for x in function.params}
    nodes = list(made_by.values())
    for op in function.ops:
        types = ", ".join(str(x.type) for x in op.results)
        inputs = [made_by[x] for x in op.operands]
        nodes.append(_Node(_title(op), types, places.of(op.location), inputs))
        made_by.update(dict.fromkeys(op.results, nodes[-1]))
    return [*nodes, _Node("return", "", None, [made_by[x] for x in function.results])]


def _title(op: Op) -> str:
    number = ops.splat_value(op.result) if op.kind is ops.constant else None
    return op.kind.name if number is None else str(number[()])


def _lay_out(nodes: list[_Node]) -> None:
    """Each node stands just above its first reader, and as nearly over its readers as it can."""
    readers: defaultdict[_Node, list[_Node]] = defaultdict(list)
    rows: defaultdict[int, list[_Node]] = defaultdict(list)
    for node in reversed(nodes):
        node.row = min((reader.row - 1 for reader in readers[node]), default=0)
        rows[node.row].insert(0, node)
        for source in node.inputs:
            readers[source].append(node)
    for _, row in sorted(rows.items(), reverse=True):
        wanted = {node: statistics.fmean([x.x for x in readers[node]] or [0]) for node in row}
        left = statistics.fmean(wanted.values()) - (len(row) - 1) * _COLUMN / 2
        for position, node in enumerate(sorted(row, key=wanted.__getitem__)):
            node.x = left + position * _COLUMN
    left, top = min(node.x for node in nodes), min(rows)
    for node in nodes:
        node.x, node.row = node.x - left, node.row - top


def _edge(source: _Node, reader: _Node) -> str:
    x0, y0 = source.x + _WIDTH / 2, source.row * _ROW + _HEIGHT
    x1, y1 = reader.x + _WIDTH / 2, reader.row * _ROW
    # An edge that passes rows bows out, so that it does not seem to end at a box on its way.
    bow = _WIDTH * 0.9 * (reader.row - source.row > 1)
    drop = min((y1 - y0) / 2, _HEIGHT / 2)
    bends = f"{x0 + bow:.0f} {y0 + drop:.0f} {x1 + bow:.0f} {y1 - drop:.0f}"
    return f'<path d="M{x0:.0f} {y0} C{bends} {x1:.0f} {y1}"/>'


def _box(node: _Node) -> str:
    def label(text: str, y: int, kind: str) -> str:
        short = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
        return f'<text class="{kind}" x="{_WIDTH // 2}" y="{y}">{escape(short)}</text>'

    at = "" if node.place is None else f' data-at="{node.place}"'
    return (
        f'<g{at} transform="translate({node.x:.0f} {node.row * _ROW})">'
        f"<title>{escape(f'{node.title} {node.detail}')}</title>"
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="5"/>'
        f"{label(node.title, 14 if node.detail else 20, 'op')}{label(node.detail, 27, 'type')}</g>"
    )
