"""ONNX Runtime's CUDA provider: YOLOv8n against Ultralytics, and DETR on photos of mixed sizes."""

import itertools
import statistics
from contextlib import ExitStack

import cv2
import numpy as np
from common import agreement, parser_with_data, photo, report
from cpu import Peer, timed
from support.tiny_models import option_for

import deployrt
from deployrt.bench.clock import time_in_turns
from deployrt.hub.names import DEFAULT_MODEL

ROUNDS, RUNS = 5, 40
RUNS_TO_PLAN = 200  # After that many, a size has cuDNN's plans.


def yolov8(args) -> None:
    file, image = args.data / "models/yolov8n_trained/model.onnx", photo(args.data)
    with ExitStack() as owned:
        how = ["ultralytics", "cuda", "", args.data / "images/000000014439.jpg", file]
        tasks = {"ultralytics": (peer := Peer(owned, args.ultralytics, how))}
        for precision in ("fp32", "fp16"):
            option = option_for("onnxruntime-cuda", precision=precision)
            model = owned.enter_context(deployrt.load(file, option))
            agreement(
                model.predict(image), peer.rows, model.nms, score_tolerance=0.02, box_tolerance=2.0
            )
            tasks[precision] = timed(lambda model=model: model.predict(image))
        times = {name: [] for name in tasks}
        for _, (name, task) in itertools.product(range(ROUNDS), tasks.items()):
            times[name] += [task() for _ in range(RUNS)][1:]
    ms = {name: statistics.median(taken) * 1e3 for name, taken in times.items()}
    report("YOLOv8n", ms=ms, faster={one: ms["ultralytics"] / ms[one] for one in ("fp32", "fp16")})


def mixed(args) -> None:
    images = [cv2.imread(str(one)) for one in sorted(args.data.glob("coco_val50/val2017/*.jpg"))]
    with deployrt.load(args.detr, option_for("onnxruntime-cuda")) as model:
        unplanned = model.predict(images[1])
        for _ in range(RUNS_TO_PLAN):
            planned = model.predict(images[1])
        rows = np.column_stack([planned.label_ids, planned.scores, planned.boxes])
        same = agreement(unplanned, rows, model.nms)
        one = time_in_turns({"": lambda: model.predict(images[1])}, args.seconds)[""].median_ms
        seconds = [timed(lambda image=image: model.predict(image))() for image in images]
    many = statistics.median(seconds) * 1e3
    slowest = max(seconds) * 1e3
    report("DETR", one_size_ms=one, mixed_ms=many, slowest_ms=slowest, ratio=many / one, **same)


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("cases", nargs="+", choices=["yolov8", "mixed"])
    parser.add_argument("--ultralytics", help="a Python that has Ultralytics and onnxruntime-gpu")
    parser.add_argument("--detr", default=DEFAULT_MODEL)
    args = parser.parse_args()
    for case in args.cases:
        {"yolov8": yolov8, "mixed": mixed}[case](args)
