"""A directed graph drawn as SVG, left to right."""

import html
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from orca_core.graph.nodes import (
    DerivedNode,
    FunctionNode,
    Node,
    OperatorNode,
    SourceNode,
    upstream_first,
)
from orca_core.model.display import printable, width_of

_CHAR, _LINE, _PAD, _ACROSS, _DOWN, _LONGEST = 7.3, 16, 10, 44, 14, 36
_COLOURS = {
    "source": ("#e3f1fb", "#2a6f9e"),
    "derived": ("#efe8fa", "#6b4ba1"),
    "function": ("#fdf0dc", "#a8650e"),
    "operator": ("#f1f3f5", "#68727d"),
}


@dataclass(frozen=True)
class Box:
    """One vertex: its kind of node, its lines of text, and the keys of the boxes that feed it."""

    kind: str
    lines: Sequence[str]
    inputs: Sequence[Hashable] = ()

    def size(self) -> tuple[float, float]:
        """The width and height that its text needs."""
        cells = max(width_of(printable(line, _LONGEST)) for line in self.lines)
        return cells * _CHAR + 2 * _PAD, len(self.lines) * _LINE + _PAD * 1.4


def draw(title: str, boxes: Mapping[Hashable, Box]) -> str:
    """An SVG document."""
    boxes = boxes or {title: Box("operator", ["nothing to show"])}
    columns, routes = _columns(boxes)
    feeds: dict[Hashable, list[Hashable]] = {}
    for route in routes:
        for before, after in pairwise(route):
            feeds.setdefault(after, []).append(before)
    spots: dict[Hashable, tuple[float, float, float]] = {}  # left, right and the middle's height
    left = bottom = float(_PAD)
    for column in columns:
        sizes = {key: boxes[key].size() if key in boxes else (0, 0) for key in column}
        width, free = max(w for w, _ in sizes.values()), float(_PAD)
        wish = {key: fmean([spots[k][2] for k in feeds.get(key, ())] or [0]) for key in column}
        for key in sorted(column, key=wish.__getitem__):
            middle = max(wish[key], free + sizes[key][1] / 2)
            spots[key], free = (left, left + width, middle), middle + sizes[key][1] / 2 + _DOWN
        left, bottom = left + width + _ACROSS, max(bottom, free)
    size = f"{left - _ACROSS + _PAD:.0f}", f"{bottom - _DOWN + _PAD:.0f}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{size[0]}" height="{size[1]}" '
        f'viewBox="0 0 {size[0]} {size[1]}" font-size="12" '
        'font-family="ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace">'
        f'<title>{_text(title)}</title><rect width="100%" height="100%" rx="6" fill="#fff"/>'
        + "".join(_arrow([spots[key] for key in route]) for route in routes)
        + "".join(_box(box, *spots[key]) for key, box in boxes.items())
        + "</svg>"
    )


def draw_nodes(title: str, nodes: Iterable[Node], name_of: Callable[[Node], str]) -> str:
    """A picture of nodes and all that they rest on."""
    boxes: dict[Hashable, Box] = {
        node: Box(node.kind, [name_of(node), _work_of(node)], node.inputs)
        for node in upstream_first(nodes)
    }
    return draw(title, boxes)


def _work_of(node: Node) -> str:
    match node:
        case FunctionNode():
            return f"{node.function.name}()"
        case OperatorNode():
            return node.kernel.kind
        case SourceNode():
            return node.reader.kind
        case DerivedNode(inputs=(), origin=(pipeline, label)):
            return f"from {pipeline}/{label}"
    return "DerivedSource"


def _columns(boxes: Mapping[Hashable, Box]) -> tuple[list[list[Hashable]], list[list[Hashable]]]:
    """The keys in each column, and each edge's route. An edge has a lane in columns it crosses."""
    depth: dict[Hashable, int] = {}
    for key in upstream_first(boxes, lambda each: boxes[each].inputs):
        depth[key] = max((depth[each] + 1 for each in boxes[key].inputs), default=0)
    edges = [(each, key) for key, box in boxes.items() for each in dict.fromkeys(box.inputs)]
    for start, end in sorted(edges, key=lambda edge: -depth[edge[1]]):
        if not boxes[start].inputs:  # a source stands just before its first use
            depth[start] = depth[end] - 1
    columns: dict[int, dict[Hashable, None]] = {}
    for key, at in depth.items():
        columns.setdefault(at, {})[key] = None
    routes = []
    for start, end in edges:
        lanes = [("lane", start, at) for at in range(depth[start] + 1, depth[end])]
        for lane in lanes:
            columns.setdefault(lane[2], {})[lane] = None
        routes.append([start, *lanes, end])
    return [list(columns[at]) for at in sorted(columns)], routes


def _arrow(spots: Sequence[tuple[float, float, float]]) -> str:
    path = f"M{spots[0][1]:.0f} {spots[0][2]:.0f}"
    for (_, x, y), (left, _, middle) in pairwise(spots):
        bend = (x + left) / 2 - 3
        path += f"H{x:.0f}C{bend:.0f} {y:.0f} {bend:.0f} {middle:.0f} {left - 7:.0f} {middle:.0f}"
    tip, _, middle = spots[-1]
    return (
        f'<path d="{path}" fill="none" stroke="#8a949e" stroke-width="1.3"/>'
        f'<path d="M{tip:.0f} {middle:.0f}l-8 -4v8z" fill="#8a949e"/>'
    )


def _box(box: Box, left: float, right: float, middle: float) -> str:
    (fill, stroke), height = _COLOURS[box.kind], box.size()[1]
    top = middle - height / 2
    styles = ['font-weight="bold" fill="#1b2229"', 'fill="#46505a"']
    lines = "".join(
        f'<text x="{left + _PAD:.0f}" y="{top + _PAD * 0.3 + _LINE * (at + 1):.0f}" '
        f"{styles[at > 0]}>{_text(line, _LONGEST)}</text>"
        for at, line in enumerate(box.lines)
    )
    return (
        f'<g><title>{_text(", ".join(box.lines))}</title><rect x="{left:.0f}" y="{top:.0f}" '
        f'width="{right - left:.0f}" height="{height:.0f}" fill="{fill}" stroke="{stroke}" '
        f'rx="{12 if box.kind == "function" else 3}"/>{lines}</g>'
    )


def _text(text: str, width: int | None = None) -> str:
    return html.escape(printable(text, width))
