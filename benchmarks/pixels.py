"""The zoo's label maps, keypoints, classes and Paddle detectors against their peers on the CPU.
Prints a JSON line for each model."""

import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from common import parser_with_data, photo, report
from cpu import PAUSE, timed
from support.tiny_models import option_for
from support.zoo import PADDLE_LOOPS
from yolo_tasks import opened

import deployrt

USUAL = ["pp_humanseg_softmax", "pp_liteseg_small", "pp_tinypose", "pp_lcnet"]
ULTRALYTICS = {"yolo26n_sem": "semantic", "yolov8n_cls": "classify"}
# Some detectors run only on the last, which is Paddle Inference without oneDNN.
FASTDEPLOY_BACKENDS = ["openvino", "ort", "paddle", "plain-paddle"]


def ask(process: subprocess.Popen) -> float:
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def share_alike(result, theirs: np.ndarray) -> float:
    """Of the pixels, joints, classes or scores. FastDeploy's faults lower it."""
    if isinstance(result, deployrt.SegmentationResult):
        return np.mean(result.label_map_array.ravel() == theirs)
    if isinstance(result, deployrt.KeyPointDetectionResult):
        return np.mean(np.abs(result.keypoints - theirs).max(axis=1) < 0.5)
    if isinstance(result, deployrt.ClassifyResult):
        return np.mean(result.label_ids == theirs)
    return np.mean(np.abs(np.subtract.outer(result.scores, theirs)).min(axis=1, initial=1) < 0.01)


def race(args, name: str, owned: ExitStack) -> None:
    scratch = Path(owned.enter_context(tempfile.TemporaryDirectory()))
    path, _ = owned.enter_context(opened(args.data, name))
    image, tasks, alike = photo(args.data), {}, {}
    for backend in ("paddle",) if name in PADDLE_LOOPS else ("openvino", "onnxruntime"):
        ours = owned.enter_context(deployrt.load(path, option_for(backend)))
        tasks[f"deployrt {backend}"] = timed(partial(ours.predict, image))
    own = list(tasks)
    peer = "ultralytics" if name in ULTRALYTICS else "fastdeploy"
    backends = args.backends if peer == "fastdeploy" else ["openvino"]
    for backend in backends if getattr(args, peer) else ():
        files = path, args.data / "images/000000014439.jpg", scratch / "result.npy"
        command = [getattr(args, peer), Path(__file__).with_name("pixels_peer.py")]
        command += [ULTRALYTICS.get(name, peer), backend]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = owned.enter_context(subprocess.Popen([*command, *files], text=True, **pipes))
        alike[f"{peer} {backend}"] = "does not run this model"
        if process.stdout.readline():
            alike[f"{peer} {backend}"] = share_alike(ours.predict(image), np.load(files[2]))
            tasks[f"{peer} {backend}"] = partial(ask, process)
    times = {who: [] for who in tasks}
    for _ in range(args.rounds):
        for who, task in tasks.items():
            time.sleep(PAUSE)
            task()
            end = time.perf_counter() + args.seconds / args.rounds
            times[who].append(task())
            while time.perf_counter() < end:
                times[who].append(task())
    ms = {who: statistics.median(taken) * 1e3 for who, taken in times.items()}
    ratios = {who: ms[who] / min(map(ms.get, own)) for who in ms if who not in own}
    report(name, ms=ms, alike=alike, peer_over_ours=ratios)


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--models", nargs="+", default=[*USUAL, *ULTRALYTICS])
    parser.add_argument("--backends", nargs="+", default=FASTDEPLOY_BACKENDS, help="FastDeploy's")
    parser.add_argument("--fastdeploy", help="a Python that has FastDeploy 1.0.7")
    parser.add_argument("--ultralytics", help="a Python that has Ultralytics and OpenVINO")
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    for entry in arguments.models:
        with ExitStack() as stack:
            race(arguments, entry, stack)
