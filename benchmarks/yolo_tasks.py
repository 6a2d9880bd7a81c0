"""YOLO's masks, keypoints and rotated boxes: against Ultralytics on the CPU, and against the bare
network on a GPU. Prints a JSON line for each case."""

import json
import tarfile
import tempfile
from pathlib import Path

from common import parser_with_data, photo, report

import deployrt
from deployrt.vision.clues import Clues
from deployrt.vision.detection.yolo_metadata import read_metadata


def on_cpu(args, entry: str, file: Path) -> None:
    """Ultralytics keeps its default, masks at the network's size. Ours have the photo's."""
    from cpu import race

    metadata = read_metadata(Clues(file))
    facts = {
        "task": metadata.task,
        "imgsz": metadata.size,
        "names": metadata.names,
        "end2end": metadata.has_final_rows,
        **({"kpt_shape": metadata.point_shape} if metadata.point_shape else {}),
    }
    peers = {"ultralytics": (args.ultralytics, "ultralytics", "openvino")}
    race(args, entry, file, "YOLOv8", [file, json.dumps(facts)], peers)


def on_gpu(args, entry: str, file: Path) -> None:
    from gpu import against_the_floor, fp16_option, streaming

    image = photo(args.data)
    with deployrt.load(file, fp16_option()) as model:
        report(entry, pipeline=model.pipeline, detections=len(model.predict(image)))
        unpacked = {}
        if model.predict(image).contain_masks:  # They come as bits, and are unpacked when read.
            unpacked["frame and arrays"] = lambda: list(model.predict(image).instance_masks.crops)
        against_the_floor(f"{entry}, TensorRT FP16", model, image, args.seconds, **unpacked)
        streaming("the same as a stream", model, image, args.seconds)


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument(
        "entries", nargs="*", default=["yolov8n_seg", "yolov8n_pose", "yolov8n_obb"]
    )
    parser.add_argument("--ultralytics", help="a Python that has Ultralytics and OpenVINO")
    parser.add_argument("--rounds", type=int, default=6)
    args = parser.parse_args()
    for entry in args.entries:
        with tempfile.TemporaryDirectory() as scratch:
            with tarfile.open(args.data / f"zoo/torch/{entry}.tar.xz") as archive:
                archive.extractall(scratch, filter="data")
            (file,) = Path(scratch).rglob("*.onnx")
            (on_cpu if args.device == "cpu" else on_gpu)(args, entry, file)


if __name__ == "__main__":
    main()
