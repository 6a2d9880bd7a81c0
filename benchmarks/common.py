"""What the benchmarks share: their arguments, the check of detections, and the output."""

import argparse
import json
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import cv2

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.parity import compare  # noqa: E402


def parser_with_data(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared", help="the test data")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each thing timed")
    return parser


def photo(data: Path):
    return cv2.imread(str(data / "images" / "000000014439.jpg"))


@contextmanager
def unpacked(data: Path, name: str):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(data / "models" / f"{name}.tgz", scratch)
        yield Path(scratch, name)


def agreement(ours, theirs, nms, **tolerances) -> dict:
    """A peer that finds other boxes is doing other work, so that stops the benchmark."""
    parity = compare(ours, theirs, nms, **tolerances)
    if parity.problems or not parity.matched:
        raise SystemExit(f"The detections differ: {parity}")
    return {
        "matched": parity.matched,
        "at_a_threshold": parity.at_an_edge,
        "score_error": parity.score_error,
        "box_error": parity.box_error,
    }


def report(case: str, **figures) -> None:
    """One JSON line for each case."""
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))
    print(json.dumps({"case": case, **rounded}), flush=True)


def medians(timings) -> dict:
    return {name: timing.median_ms for name, timing in timings.items()}
