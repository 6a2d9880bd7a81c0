"""The arguments of ``predict`` for videos and cameras."""

from __future__ import annotations

import argparse

from deployrt.cli.common import positive_int


def add_frame_arguments(parser: argparse.ArgumentParser) -> None:
    frames = parser.add_argument_group("which frames of a video or camera run")
    frames.add_argument("--stride", type=positive_int, default=1, metavar="N", help="every Nth")
    frames.add_argument("--start", metavar="TIME", help="from this time: 90, 1:30 or 0:01:30")
    frames.add_argument("--end", metavar="TIME", help="until before this time")

    tracking = parser.add_argument_group("tracking and counting")
    tracking.add_argument(
        "--track", action="store_true", help="give each object an id, and count distinct ones"
    )
    tracking.add_argument(
        "--line",
        action="append",
        default=[],
        metavar="X1,Y1,X2,Y2",
        help="count who crosses it, in pixels. In is rightwards for a line given from the top "
        "down, and upwards for one from left to right. Repeatable. It implies --track",
    )
    tracking.add_argument(
        "--zone",
        action="append",
        default=[],
        metavar="X1,Y1,...",
        help="count who is inside these corners. Repeatable. It implies --track",
    )
    tracking.add_argument(
        "--anchor",
        choices=("center", "bottom"),
        default="center",
        help="the point of a box that crosses. Default: center",
    )
    tracking.add_argument(
        "--lost-seconds",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="how long a hidden object keeps its id. Default: 1",
    )
