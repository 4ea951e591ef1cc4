"""A bar chart of latencies, as SVG."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

_WIDTH, _LEFT, _PLOT, _TOP, _ROW = 900, 150, 470, 70, 19
_COLOURS = {
    "time-slicing": "#8c959f",
    "mps": "#d08a1d",
    "cugate": "#1f6feb",
    "cugate-mps": "#1a7f37",
    "against": "#8250df",
}


@dataclass(frozen=True)
class Bar:
    system: str
    p50: float
    p99: float
    caption: str


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>'


def latency_chart(groups: dict[str, list[Bar]]) -> str:
    most = math.ceil(max(bar.p99 for bars in groups.values() for bar in bars))
    scale = _PLOT / most
    shapes, y = [], _TOP
    for title, bars in groups.items():
        shapes.append(_text(12, y + 13, title, 'font-weight="bold"'))
        for bar in bars:
            y += _ROW
            shapes.append(_text(_LEFT - 8, y + 12, bar.system, 'text-anchor="end"'))
            for value, opacity in [(bar.p99, 0.3), (bar.p50, 1)]:
                paint = f'fill="{_COLOURS[bar.system]}" fill-opacity="{opacity}"'
                shapes.append(f'<rect x="{_LEFT}" y="{y}" width="{value * scale:.1f}" height="15" {paint}/>')
            shapes.append(_text(_LEFT + _PLOT + 14, y + 12, bar.caption))
        y += _ROW + 10
    frame = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y}" font-family="sans-serif" font-size="13">',
        f'<rect width="{_WIDTH}" height="{y}" fill="#fff"/>',
        _text(12, 22, "A server's latency beside a trainer, as a multiple of its latency alone", 'font-size="16"'),
        _text(12, 41, "Solid: p50. Pale: p99. Shorter is better, and 1x is the GPU to itself.", 'fill="#57606a"'),
    ]
    for tick in range(1, most + 1, math.ceil(most / 8)):
        x = _LEFT + tick * scale
        frame.append(f'<path d="M{x:.1f} {_TOP}V{y - 10}" stroke="#d0d7de"/>')
        frame.append(_text(x, _TOP - 6, f"{tick}x", 'text-anchor="middle" fill="#57606a"'))
    return "\n".join([*frame, *shapes, "</svg>\n"])
