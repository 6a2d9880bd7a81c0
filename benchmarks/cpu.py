"""deployrt against its peers on the CPU. Prints a JSON line for each case."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
from common import parser_with_data, photo, report, unpacked
from support.parity import compare
from support.tiny_models import option_for

import deployrt
from deployrt.bench.stages import stages

PAUSE = 0.25  # Lets the last contestant's threads stop spinning.


class Peer:
    def __init__(self, owned: ExitStack, python: str, arguments: list) -> None:
        result = Path(owned.enter_context(tempfile.TemporaryDirectory()), "rows.npy")
        command = [python, Path(__file__).with_name("cpu_peer.py"), *arguments[:4], result]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = owned.enter_context(subprocess.Popen([*command, *arguments[4:]], **pipes))
        self.rows = np.load(result) if self._process.stdout.readline() else None

    def __call__(self) -> float:
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        return float(self._process.stdout.readline())


def timed(task):
    def run() -> float:
        start = time.perf_counter()
        task()
        return time.perf_counter() - start

    return run


def race(args, case: str, model: Path, model_class: str, files: list, peers: dict) -> None:
    image, image_file = photo(args.data), args.data / "images/000000014439.jpg"
    with ExitStack() as owned:
        tasks, checks = {}, {}
        for backend in ("openvino", "onnxruntime"):
            ours = owned.enter_context(deployrt.load(model, option_for(backend)))
            tasks[f"deployrt {backend}"] = timed(lambda ours=ours: ours.predict(image))
            tasks[f"bare {backend}"] = timed(owned.enter_context(stages(ours, image))["network"])
        for name, (python, *how) in peers.items():
            if python is None:
                continue
            peer = Peer(owned, python, [*how, model_class, image_file, *files])
            if peer.rows is None:
                checks[name] = "does not run this model"
                continue
            # Their own OpenCV rounds some pixels differently, and random weights magnify that.
            parity = compare(ours.predict(image), peer.rows, ours.nms, 0.02, 2.0)
            checks[name] = {"matched": parity.matched, "differing": len(parity.problems)}
            tasks[name] = peer
        turns = {name: [] for name in tasks}
        for _ in range(args.rounds):
            for name, task in tasks.items():
                time.sleep(PAUSE)
                turn = [task(), task()]
                while sum(turn) < args.seconds / args.rounds:
                    turn.append(task())
                turns[name].append(turn[1:])
    # A noisy machine can favour either side by either method, so the worse of the two holds.
    methods = {
        "median": lambda taken: statistics.median(chain(*taken)),
        "best_turn": lambda taken: min(map(statistics.median, taken)),
    }
    figures = {
        method: ratios_of({name: summary(taken) * 1e3 for name, taken in turns.items()}, peers)
        for method, summary in methods.items()
    }
    leads = [lead for one in figures.values() for lead in one["peer_over_ours"].values()]
    report(
        case,
        **figures["median"],
        detections=checks,
        best_turn=figures["best_turn"],
        least_lead=min(leads, default=None),
        most_over_bare=max(one["ours_over_bare"] for one in figures.values()),
    )


def ratios_of(ms: dict, peers: dict) -> dict:
    best, floor = (
        min(t for n, t in ms.items() if n.startswith(kind)) for kind in ("deployrt", "bare")
    )
    ratios = {name: taken / best for name, taken in ms.items() if name in peers}
    return {"ms": ms, "peer_over_ours": ratios, "ours_over_bare": best / floor}


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("cases", nargs="+", choices=["ppyoloe", "picodet", "yolov8", "ppyolo"])
    parser.add_argument("--fastdeploy", help="a Python that has FastDeploy 1.0.7")
    parser.add_argument("--ultralytics", help="a Python that has Ultralytics and OpenVINO")
    parser.add_argument("--paddle", nargs="+", default=[sys.executable], help="Pythons with Paddle")
    parser.add_argument("--rounds", type=int, default=6)
    args = parser.parse_args()
    models = args.data / "models"
    fastdeploy = {
        f"fastdeploy {backend}": (args.fastdeploy, "fastdeploy", backend)
        for backend in ("openvino", "ort", "paddle")
    }

    def paddle_files(folder: Path, graph: Path | None = None) -> list[Path]:
        return [
            (graph or folder) / "model.pdmodel",
            folder / "model.pdiparams",
            folder / "infer_cfg.yml",
        ]

    if "ppyoloe" in args.cases:
        folder, graph = models / "ppyoloe_plus_s", models / "graphs/ppyoloe_plus_s.swish_beta"
        race(args, "PP-YOLOE+ s", folder, "PPYOLOE", paddle_files(folder, graph), fastdeploy)
    if "picodet" in args.cases:
        folder = models / "picodet_s_trained"
        race(args, "PicoDet s", folder, "PicoDet", paddle_files(folder), fastdeploy)
    if "yolov8" in args.cases:
        file = models / "yolov8n_trained/model.onnx"
        peers = {**fastdeploy, "ultralytics": (args.ultralytics, "ultralytics", "openvino")}
        race(args, "YOLOv8n", file, "YOLOv8", [file], peers)
    if "ppyolo" in args.cases:
        peers = {
            f"paddle {number} {setting}": (python, "paddle", setting)
            for number, python in enumerate(args.paddle, 1)
            for setting in ("onednn", "plain")
        }
        with unpacked(args.data, "ppyolo_r50vd_dcn_1x_coco") as folder:
            race(args, "PP-YOLO R50", folder, "PPYOLO", paddle_files(folder), peers)


if __name__ == "__main__":
    main()
