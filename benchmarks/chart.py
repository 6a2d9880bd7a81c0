"""Draws docs/performance.svg from the line that `gpu.py batched_nms` prints, given on stdin."""

import json
import sys
from pathlib import Path

LEFT, WIDTH = 250, 420

ms = next(line["ms"] for line in map(json.loads, sys.stdin) if "peer" in line.get("ms", ()))
bars = [
    ("The network alone", ms["network"], "#8a94a0"),
    ("deployrt", ms["frame"], "#1a7f64"),
    ("OpenCV + TensorRT + BatchedNMS", ms["peer"], "#c2572b"),
]
shapes = [
    '<rect width="100%" height="100%" fill="white"/>',
    '<text x="12" y="24" font-weight="bold">PP-YOLOE+ s, TensorRT FP16, H100: one frame</text>',
]
for row, (name, value, colour) in enumerate(bars):
    top, length = 42 + 34 * row, WIDTH * value / ms["peer"]
    shapes += [
        f'<text x="{LEFT - 8}" y="{top + 17}" text-anchor="end">{name}</text>',
        f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="24" fill="{colour}"/>',
        f'<text x="{LEFT + length + 8:.0f}" y="{top + 17}">{value:.2f} ms</text>',
    ]
style = 'width="760" height="150" font-family="sans-serif" font-size="13"'
start = f'<svg xmlns="http://www.w3.org/2000/svg" {style}>'
Path(__file__).parents[1].joinpath("docs/performance.svg").write_text(
    "\n".join([start, *shapes, "</svg>\n"])
)
