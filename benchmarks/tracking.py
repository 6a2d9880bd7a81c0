"""The cost of tracking a frame of 30 boxes, beside the ``trackers`` package's ByteTrack.

That package replaces our OpenCV, so install it elsewhere and name its Python with --peer.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from common import report

from deployrt import DetectionResult, Tracker

FRAMES, BOXES = 2000, 30
GATES = {"lines": [(960, 0, 960, 1080)], "zones": [(200, 200, 900, 800)]}


def crowd() -> np.ndarray:
    """[frames, boxes, 5]. Walkers leave and others come, and a tenth of the scores are weak."""
    random = np.random.default_rng(0)
    start, speed = random.uniform(0, 1000, (BOXES, 2)), random.normal(0, 3, (BOXES, 2))
    corners = (start + speed * np.arange(FRAMES)[:, None, None]) % (1860, 920)
    corners = np.dstack([corners, corners + np.array([60, 160])])
    corners += random.normal(0, 1.5, corners.shape)
    scores = random.uniform(0.45, 0.95, (FRAMES, BOXES))
    return np.dstack([corners, scores]).astype(np.float32)


def median_ms(frames: np.ndarray, **gates) -> float:
    tracker, labels, times = Tracker(**gates), np.zeros(BOXES, np.int32), []
    for rows in frames:
        result = DetectionResult.from_arrays(rows[:, :4], rows[:, 4], labels, ["person"])
        start = time.perf_counter()
        tracked = tracker.update(result)
        times.append(time.perf_counter() - start)
    assert len(tracked) > BOXES / 2
    return 1000 * float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", help="one that has trackers")
    peer, frames = parser.parse_args().peer, crowd()
    figures = {"ms": median_ms(frames), "with_line_and_zone_ms": median_ms(frames, **GATES)}
    if peer:
        with tempfile.TemporaryDirectory() as folder:
            np.save(scene := Path(folder, "crowd.npy"), frames)
            script = Path(__file__).with_name("tracking_peer.py")
            figures["peer_ms"] = float(subprocess.check_output([peer, script, scene]))
        figures["times_faster"] = figures["peer_ms"] / figures["ms"]
    report(f"{BOXES} boxes", **figures)


if __name__ == "__main__":
    main()
