"""Tasks beyond boxes. "cpu" times YOLO's masks, keypoints and rotated boxes against Ultralytics.
"gpu" times a frame of any model against its bare network. Prints a JSON line for each case."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import medians, parser_with_data, photo, report
from cpu import race
from support.backends import TIMINGS
from support.tiny_models import option_for

import deployrt
from deployrt.bench.clock import time_in_turns
from deployrt.bench.stages import stages
from deployrt.vision.clues import Clues
from deployrt.vision.detection.yolo_metadata import read_metadata

MOST_OVER_NETWORK, MOST_WITH_PIXELS = 1.35, 1.6  # The second is for masks and label maps.


def on_cpu(args, case: str, file: Path, keywords: dict) -> None:
    """Ultralytics keeps its default, masks at the network's size. Ours have the photo's."""
    metadata = read_metadata(Clues(file))
    facts = {
        "task": metadata.task,
        "imgsz": metadata.size,
        "names": metadata.names,
        "end2end": metadata.has_final_rows,
        **({"kpt_shape": metadata.point_shape} if metadata.point_shape else {}),
    }
    peers = {"ultralytics": (args.ultralytics, "ultralytics", "openvino")}
    race(args, case, file, "YOLOv8", [file, json.dumps(facts)], peers)


def on_gpu(args, case: str, path: Path, keywords: dict) -> None:
    """A pipeline of several networks is timed part by part, each on the whole photo."""
    option = option_for(args.backend, precision=args.precision, timing_cache_file=args.timing)
    with deployrt.load(path, option, **keywords) as model:
        for part in getattr(model, "parts", [model]):
            against_its_network(case, part, photo(args.data), args.seconds)


def against_its_network(case: str, model, image, seconds: float) -> None:
    result = model.predict(image)
    has_masks = getattr(result, "contain_masks", False)
    tasks = {"frame": lambda: model.predict(image)}
    if has_masks:  # They come as bits, and are unpacked when read.
        tasks["frame and arrays"] = lambda: list(model.predict(image).instance_masks.crops)
    with stages(model, image) as steps:
        ms = medians(time_in_turns(tasks | steps, seconds))
    report(
        case,
        family=model.spec.family,
        pipeline=model.pipeline,
        found=len(result),
        ms=ms,
        frame_over_network=ms["frame"] / ms["network"],
        goal=MOST_WITH_PIXELS if has_masks or model.task == "semantic" else MOST_OVER_NETWORK,
    )


@contextmanager
def opened(data: Path, name: str) -> Iterator[tuple[Path, dict]]:
    """A model's path and ``load``'s keywords, from a path or from the name of a zoo's entry."""
    if Path(name).exists():
        yield Path(name), {}
        return
    if not (archive := next(data.glob(f"zoo/*/{name}.tar.xz"), None)):
        raise SystemExit(f"{name} is no path, and no entry of {data / 'zoo'}")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(archive, scratch)
        case = json.loads(Path(scratch, name, "case.json").read_text())
        yield Path(scratch, name, case["load"]), case.get("load_kwargs", {})


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument(
        "models",
        nargs="*",
        default=["yolov8n_seg", "yolov8n_pose", "yolov8n_obb"],
        help="paths, or entries of the zoo",
    )
    parser.add_argument("--ultralytics", help="cpu: a Python that has Ultralytics and OpenVINO")
    parser.add_argument("--rounds", type=int, default=6, help="cpu: turns that each side gets")
    parser.add_argument("--backend", default="tensorrt", help="gpu: or onnxruntime-cuda")
    parser.add_argument("--precision", default="fp16", help="gpu: or fp32")
    parser.add_argument("--timing", type=Path, default=TIMINGS, help="gpu: TensorRT's timing cache")
    args = parser.parse_intermixed_args()
    for name in args.models:
        with opened(args.data, name) as (path, keywords):
            (on_cpu if args.device == "cpu" else on_gpu)(args, name, path, keywords)


if __name__ == "__main__":
    main()
