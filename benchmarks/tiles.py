"""Tiles against SAHI: the time for a decoded picture, and mAP on mosaics of COCO photos.

Both run YOLOv8n's ONNX file on the same tiles of 640, in turns. Prints a JSON line for each case.
"""

import json
import runpy
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import parser_with_data, report
from support.tiny_models import option_for

import deployrt

TILE = 640
SHOWN, SCORED = 0.3, 0.01  # SAHI's default threshold, and that of scoring.
PAUSE = 0.25  # Lets the last contestant's threads stop spinning.


def ours(model, path: Path, conf: float) -> tuple[float, deployrt.DetectionResult]:
    picture = cv2.imread(str(path))
    settings = model.settings_for("score" if conf == SCORED else "call", conf_threshold=conf)
    start = time.perf_counter()
    (result,) = model.run_many([[model.accept(picture)]], settings, True)
    return time.perf_counter() - start, result


def theirs(peer, path: Path, conf: float) -> tuple[float, deployrt.DetectionResult]:
    print(json.dumps([str(path), TILE, conf]), file=peer.stdin, flush=True)
    seconds, found = json.loads(peer.stdout.readline())
    rows = np.float32(found).reshape(-1, 6)
    labels = rows[:, 5].astype(np.int32)
    return seconds, deployrt.DetectionResult.from_arrays(rows[:, :4], rows[:, 4], labels)


def race(runners: dict, picture: Path, rounds: int) -> None:
    times, found = {name: [] for name in runners}, {}
    for _ in range(rounds + 1):
        for name, run in runners.items():
            time.sleep(PAUSE)
            seconds, found[name] = run(picture, SHOWN)
            times[name].append(seconds * 1e3)
    ms = {name: statistics.median(one[1:]) for name, one in times.items()}
    ratios = {name: ms["sahi"] / one for name, one in ms.items() if "sahi" in ms}
    counts = {name: len(result) for name, result in found.items()}
    report(f"time for {picture.name}", ms=ms, times_as_fast_as_sahi=ratios, found=counts)


def score(runners: dict, model, folder: Path) -> None:
    maps = {}
    for name, run in runners.items():
        scorer = model.scorer(model.spec, folder / "annotations.json")
        for path in scorer.images(folder):
            scorer.add(run(path, SCORED)[1], cv2.imread(str(path)).shape[:2])
        maps[name] = scorer.finish()[0]["map"]
    report("mAP", **maps)


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("what", choices=["time", "map"])
    parser.add_argument("--sahi", help="a Python that has SAHI, Ultralytics and ONNX Runtime")
    parser.add_argument("--backends", nargs="+", default=["openvino", "onnxruntime"])
    parser.add_argument("--scale", type=float, default=1.0, help="1 gives mosaics of 3000x2000")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    file = args.data / "models/yolov8n_trained/model.onnx"
    with ExitStack() as owned:
        folder = Path(owned.enter_context(tempfile.TemporaryDirectory()))
        runpy.run_path(str(args.data / "tracking/mosaic.py"))["build"](folder, args.scale)
        runners = {}
        for name in args.backends:
            model = owned.enter_context(deployrt.load(file, option_for(name), tile=TILE))
            runners[name] = partial(ours, model)
        if args.sahi:
            command = [args.sahi, Path(__file__).with_name("tiles_peer.py"), file, folder]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            runners["sahi"] = partial(
                theirs, owned.enter_context(subprocess.Popen(command, **pipes))
            )
        if args.what == "time":
            race(runners, folder / "mosaic1.png", args.rounds)
        else:
            score(runners, model, folder)


if __name__ == "__main__":
    main()
