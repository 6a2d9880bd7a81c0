"""deployrt against its floor and its peers on one GPU. Prints a JSON line for each case."""

import itertools
from pathlib import Path

import cv2
import numpy as np
from common import agreement, medians, parser_with_data, photo, report
from gpu_peers import OrtOnPaddle2Onnx, TensorRTWithBatchedNms
from support.backends import TIMINGS
from support.device_kernels import prepared_nms
from support.parity import FP16_TOLERANCE
from support.tiny_models import option_for

import deployrt
from deployrt.bench.clock import time_in_turns
from deployrt.bench.memory import device_megabytes, host_megabytes
from deployrt.bench.stages import stages
from deployrt.cuda.devices import open_driver
from deployrt.ops.nms import cpu
from deployrt.ops.nms.candidates import view_candidates
from deployrt.ops.nms.settings import NmsSettings

BURST = 300  # Frames in one timed stream.


def fp16_option(driver: str = "auto") -> deployrt.RuntimeOption:
    return option_for("tensorrt", enable_fp16=True, timing_cache_file=TIMINGS, cuda_driver=driver)


def against_the_floor(case: str, model, image: np.ndarray, seconds: float, **others) -> dict:
    with stages(model, image) as parts:
        timings = time_in_turns({"frame": lambda: model.predict(image), **parts, **others}, seconds)
    times = medians(timings)
    report(
        case,
        ms=times,
        p99_ms=timings["frame"].p99_ms,
        frame_over_network=times["frame"] / times["network"],
        **({"peer_over_frame": times["peer"] / times["frame"]} if "peer" in times else {}),
    )
    return times


def streaming(case: str, model, image: np.ndarray, seconds: float) -> None:
    def stream() -> None:
        for _ in model.stream(itertools.repeat(image, BURST)):
            pass

    with stages(model, image, repeat=BURST) as parts:
        times = medians(time_in_turns({"stream": stream, "network": parts["network"]}, seconds, 3))
    fps = {name: BURST / ms * 1e3 for name, ms in times.items()}
    report(case, fps=fps, stream_over_network=fps["stream"] / fps["network"])


def flat_memory(case: str, model, image: np.ndarray) -> None:
    readings = []
    for frames in (500, 10_000):
        for result in model.stream(itertools.repeat(image, frames)):
            assert result.boxes
        readings.append((host_megabytes(), device_megabytes(open_driver())))
    host, device = np.diff(readings, axis=0)[0].tolist()
    report(case, host_growth_mb=host, device_growth_mb=device)


def ppyoloe(args) -> None:
    image = photo(args.data)
    with deployrt.PPYOLOE(args.data / "models/ppyoloe_plus_s", fp16_option()) as model:
        against_the_floor("PP-YOLOE+ s, TensorRT FP16", model, image, args.seconds)
        large = cv2.resize(image, (1920, 1080))
        against_the_floor("the same from 1920x1080", model, large, args.seconds)
        streaming("the same as a stream", model, image, args.seconds)
        streaming("the same as a stream of 1920x1080", model, large, args.seconds)
        flat_memory("10,000 frames on TensorRT", model, image)


def batched_nms(args) -> None:
    image, folder = photo(args.data), args.data / "models/ppyoloe_plus_s"
    peer = TensorRTWithBatchedNms(folder, fp16_option())
    with deployrt.PPYOLOE(folder, fp16_option()) as model:
        tasks = {"peer": lambda: peer(image), "peer_preprocess": lambda: peer.preprocess(image)}
        against_the_floor(
            "against OpenCV + TensorRT + BatchedNMS", model, image, args.seconds, **tasks
        )
        report(
            "their detections",
            **agreement(model.predict(image), peer(image), model.nms, **FP16_TOLERANCE),
        )


def pycuda(args) -> None:
    with deployrt.PPYOLOE(args.data / "models/ppyoloe_plus_s", fp16_option("pycuda")) as model:
        against_the_floor("PP-YOLOE+ s through pycuda", model, photo(args.data), args.seconds)


def yolov8(args) -> None:
    with deployrt.YOLOv8(args.data / "models/yolov8n_trained/model.onnx", fp16_option()) as model:
        against_the_floor("YOLOv8n, TensorRT FP16", model, photo(args.data), args.seconds)
        streaming("the same as a stream", model, photo(args.data), args.seconds)


def onnxruntime(args) -> None:
    image, peer = photo(args.data), OrtOnPaddle2Onnx(args.paddle2onnx)
    with deployrt.PPYOLOE(
        args.data / "models/ppyoloe_plus_s", option_for("onnxruntime-cuda")
    ) as model:
        case = "PP-YOLOE+ s, ONNX Runtime CUDA FP32"
        against_the_floor(case, model, image, args.seconds, peer=lambda: peer(image))
        flat_memory("10,000 frames on ONNX Runtime CUDA", model, image)
        # The peer's default, TF32, has the precision of FP16.
        report(
            "their detections",
            **agreement(model.predict(image), peer(image), model.nms, **FP16_TOLERANCE),
        )


def nms(args) -> None:
    rng = np.random.default_rng(0)
    for anchors, settings in (
        (8400, NmsSettings("hard", 0, 0.7, 10000, 300, group_by_class=True)),
        (22743, NmsSettings("matrix", 0, keep_top_k=100, normalized=False, post_threshold=0.01)),
    ):
        corner = rng.uniform(0, 600, (1, anchors, 2))
        boxes = np.dstack([corner, corner + rng.uniform(10, 200, corner.shape)]).astype(np.float32)
        outputs = [boxes, rng.uniform(0.01, 1, (1, 80, anchors)).astype(np.float32)]
        with prepared_nms(open_driver(), "boxes_scores", outputs, settings) as (_, enqueue, owner):

            def run(enqueue=enqueue, owner=owner):
                enqueue()
                return owner.collect(1)[0]

            timing, rows = time_in_turns({"nms": run}, args.seconds / 2)["nms"], run()
        kept = cpu.nms(view_candidates("boxes_scores", outputs, 0), settings)
        exact = all(map(np.array_equal, rows, kept))
        report(f"{settings.method} NMS, all of {anchors} x 80", ms=timing.median_ms, exact=exact)


if __name__ == "__main__":
    cases = {f.__name__: f for f in (ppyoloe, batched_nms, pycuda, yolov8, onnxruntime, nms)}
    parser = parser_with_data(__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--paddle2onnx", type=Path, help="its export of PP-YOLOE+ s")
    arguments = parser.parse_args()
    report("machine", gpu=open_driver().gpu.name)
    for chosen in arguments.cases:
        cases[chosen](arguments)
