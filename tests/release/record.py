"""Has release 0fe2993 write the folder that the tests here read. Never run it on today's code.

git worktree add ../0fe2993 0fe2993
PYTHONPATH=../0fe2993:../0fe2993/tests:tests python -m release.record ../shared
"""

import inspect
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from release import listing, uses
from release.recorded import FOLDER
from support import fake_tensorrt, small_detr, tiny_models, yolov5_reference

import deployrt
from deployrt import cli
from deployrt.cache import Cache
from deployrt.formats.open import open_source
from deployrt.formats.store import ModelStore
from deployrt.graph.target import Target
from deployrt.ops.image import steps

SERIES_8 = Target(("DeformConv", "LayerNormalization"), max_opset=17)
HALF = Target(("DeformConv",), half=True)
INFER_CFG = """arch: YOLO
label_list: [cat, dog, bird]
Preprocess:
- {type: Resize, target_size: [8, 8], keep_ratio: false, interp: 1}
- {type: NormalizeImage, is_scale: true, mean: [0.5, 0.5, 0.5], std: [0.2, 0.2, 0.2]}
- {type: Permute}
"""
PADDLE_PROGRAM = """
import traceback
from pathlib import Path
import paddle
from support import paddle_cases, paddle_export
traceback.extract_stack = list  # Or each operator would hold the paths of its callers.
paddle.enable_static()
paddle.seed(0)
with paddle.pir_utils.OldIrGuard():
    paddle_export.export(paddle_cases.CASES["hard"], Path("models/paddle"))
"""


def save(name, value):
    """One entry a line, so that the file can be read and searched."""
    lines = (f"{json.dumps(key)}: {json.dumps(item)}" for key, item in value.items())
    Path(f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def dump(name, value):
    with Path("pickles", f"{name}.pickle").open("wb") as file:
        uses.Pickler(file, protocol=4).dump(value)


def write_models():
    network = onnx.load(tiny_models.tiny_detector(Path(uses.YOLO)))
    onnx.helper.set_model_props(network, {"names": "{0: 'cat', 1: '犬', 2: 'bird'}"})
    onnx.save(network, uses.YOLO)
    small_detr.write(Path("models/detr"))
    yolov5 = yolov5_reference.Reference(width=1 / 128)
    yolov5(np.random.default_rng(0).random((1, 3, 64, 64)))
    yolov5.write(Path("models/yolov5.wts"))
    subprocess.run([sys.executable, "-c", PADDLE_PROGRAM], check=True)
    for unused in Path("models/paddle").glob("*.npz"):
        unused.unlink()
    Path("models/paddle/infer_cfg.yml").write_text(INFER_CFG)


def write_inputs():
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"FFV1"), 10, (80, 48))  # Lossless.
    images, boxes, model = [], [], deployrt.load(uses.YOLO)
    for number in (1, 2):
        image = tiny_models.blotches(seed=number)
        cv2.imwrite(f"photos/{number}.png", image)
        video.write(image)
        images.append({"id": number, "file_name": f"{number}.png", "height": 48, "width": 80})
        for row in model.predict(image)[::2]:
            x1, y1, x2, y2 = map(round, row.boxes[0])
            box = {"category_id": row.label_ids[0] + 5, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            boxes.append({"id": len(boxes) + 1, "image_id": number, **box})
    video.release()
    categories = [{"id": index + 5, "name": name} for index, name in enumerate(model.labels)]
    save("annotations", {"images": images, "annotations": boxes, "categories": categories})


def write_pickles_and_exports():
    option = deployrt.RuntimeOption()
    option.use_ort_backend()
    yolo = deployrt.load(uses.YOLO, option)
    yolo.nms = replace(yolo.nms, iou_threshold=0.3, keep_top_k=7)
    models = {
        "yolov8": yolo,
        "in-memory": deployrt.YOLOv8(Path(uses.YOLO).read_bytes()),
        "wts": deployrt.YOLOv5("models/yolov5.wts", size=64, labels=["a", "b"]),
        "paddle": deployrt.load("models/paddle"),
        "detr": deployrt.load("models/detr"),
    }
    models["wts"].nms = replace(models["wts"].nms, keep_top_k=3)
    for nms, source in (("none", yolo), ("trt-plugin", yolo), ("onnx", "models/paddle")):
        deployrt.export_model(source, f"exports/{nms}.onnx", target="tensorrt-8.5", nms=nms)
        models[f"export-{nms}"] = deployrt.load(f"exports/{nms}.onnx")
    expected = {}
    for name, model in models.items():
        dump(name, model)
        threshold = 0.1 if name == "detr" else None
        expected[name] = {
            "class": type(model).__name__,
            "backend": model.report.chosen.backend,
            "nms": asdict(model.nms),
            "conf_threshold": threshold,
            "found": uses.detections(model.predict(uses.PHOTO, threshold)),
        }
    save("models", expected)

    edited, masked = yolo.predict(uses.PHOTO), yolo.predict(uses.PHOTO)[0]
    edited.scores[0], edited.label_ids = 0.125, [2] * len(edited)
    masked.contain_masks, masked.masks = True, [deployrt.C.vision.Mask([1, 0], [1, 2])]
    masked.rotated_boxes = [[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]]
    results = {"fresh": yolo.predict(uses.PHOTO), "edited": edited, "masked": masked}
    results["empty"] = deployrt.DetectionResult()
    dump("results", results)
    texts = {name: deployrt.vision.fd_result_to_json(one) for name, one in results.items()}
    save(
        "results",
        {n: [uses.detections(one), str(one), texts[n]] for n, one in results.items()},
    )

    kinds = [getattr(deployrt.vision.detection, name) for name in deployrt.vision.detection.__all__]
    kinds = [kind for kind in kinds if issubclass(kind, deployrt.FastDeployModel)]
    kinds += [kind for kind in vars(steps).values() if inspect.isclass(kind)]
    kinds = [kind for kind in kinds if kind.__module__.startswith("deployrt")]
    dump("classes", {kind.__name__: kind for kind in kinds})


def write_option():
    """No two neighbouring fields are equal, since an option pickles by position."""
    option = deployrt.RuntimeOption()
    option.use_gpu(3)
    option.use_trt_backend()
    option.set_cpu_thread_num(5)
    option.set_model_path("a.pdmodel", "a.pdiparams")
    option.strict, option.cuda_driver, option.cache_dir = True, "pycuda", "kept"
    trt = option.trt_option
    trt.enable_fp16, trt.max_batch_size, trt.max_workspace_size = True, 6, 1 << 20
    trt.serialize_file, trt.timing_cache_file, trt.optimization_level = "a.trt", "a.timing", 4
    trt.set_shape("x", [1, 3, 8, 8], [2, 3, 8, 8], [4, 3, 8, 8])
    option.ort_option.enable_fp16, option.ort_option.intra_op_num_threads = True, 7
    option.openvino_option.enable_winograd, option.openvino_option.num_streams = False, 9
    option.paddle_infer_option.enable_log_info = True
    option.enable_profiling(repeat=11, warmup=12)
    dump("option", option)
    save("option", json.loads(json.dumps(asdict(option), default=vars)))


def write_engine_and_cache():
    """The builder is the tests' stand-in. The record and the entries are the release's own."""
    with pytest.MonkeyPatch.context() as patch:
        fake_tensorrt.install(patch)
        option = tiny_models.option_for("tensorrt", cache_dir="cache")
        option.set_model_buffer(Path(uses.YOLO).read_bytes(), b"", deployrt.ModelFormat.ONNX)
        option.set_trt_cache_file("engine/yolov8.trt")
        deployrt.Runtime(option).close()
    entries = Cache(Path("cache")).entries()
    save("cache", {one.kind: [one.path.stem, one.label, one.size, one.facts] for one in entries})


def write_graph_digests(shared):
    tiny = [f"models/{name}" for name in ("yolov8.onnx", "yolov5.wts", "paddle", "detr")]
    cases = [(name, target) for name in tiny for target in (SERIES_8, HALF)]
    cases += [
        ("shared/models/picodet_s_trained", SERIES_8),
        ("shared/models/ppyoloe_small", HALF),
        ("shared/models/ppyolo_dcn_small", SERIES_8),
    ]
    digests = {}
    for name, target in cases:
        store = ModelStore(open_source(name.replace("shared", str(shared))))
        digests[f"{name} {'fp16' if target.half else 'opset-17'}"] = [
            asdict(target),
            store.graph_digest(target),
        ]
    save("graphs", digests)


def write_listing():
    names, seen = {}, set()
    for path, owner in listing.objects().items():
        for name in listing.members(owner):
            value = getattr(owner, name)
            names[f"{path} {name}"] = listing.describe(value, name)
            if inspect.isclass(value) and value not in seen:
                seen.add(value)
                for member in listing.members(value):
                    described = listing.describe(getattr(value, member), member)
                    names[f"{path} {name}.{member}"] = described
    save("names", names)
    every_flag = ((command, listing.flags(command)) for command in cli.COMMANDS)
    save("flags", {f"{c} {flag}": one for c, flags in every_flag for flag, one in flags.items()})


def write_outputs():
    save("server", uses.served())
    save("commands", {name: uses.run(line) for name, line in uses.COMMANDS.items()})
    measured = {name: uses.run(line) for name, line in uses.MEASURING_COMMANDS.items()}
    save("measuring-commands", {n: sorted(uses.key_paths(one)) for n, one in measured.items()})


def main(shared):
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    shutil.rmtree(FOLDER, ignore_errors=True)
    for name in ("models/paddle", "photos", "pickles", "exports"):
        (FOLDER / name).mkdir(parents=True)
    os.chdir(FOLDER)
    os.environ["DEPLOYRT_CACHE_DIR"] = str(FOLDER / "scratch")
    write_models()
    write_inputs()
    write_pickles_and_exports()
    write_option()
    write_engine_and_cache()
    write_graph_digests(shared)
    write_listing()
    write_outputs()
    for name in ("scratch", "predictions"):
        shutil.rmtree(name)
    for path in [*FOLDER.rglob("*.lock"), *FOLDER.glob("listed.*")]:
        path.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
