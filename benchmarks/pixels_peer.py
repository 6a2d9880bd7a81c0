"""A peer of pixels.py, in its own Python: answers each line on stdin with a frame's seconds.

Usage: pixels_peer.py fastdeploy|semantic|classify BACKEND MODEL IMAGE RESULT.npy
The last two are tasks of Ultralytics.
"""

import json
import os
import sys
import time
from operator import attrgetter
from pathlib import Path

import cv2
import numpy as np


def fastdeploy(backend, folder):
    import fastdeploy as fd

    option = fd.RuntimeOption()
    getattr(option, f"use_{backend.removeprefix('plain-')}_backend")()
    option.paddle_infer_option.enable_mkldnn = backend != "plain-paddle"
    option.set_cpu_thread_num(len(os.sched_getaffinity(0)))
    files = [str(next(folder.glob(name))) for name in ("*.pdmodel", "*.pdiparams", "*.y*ml")]
    config = Path(files[2]).read_text()
    if "Deploy:" in config:
        kind, field = fd.vision.segmentation.PaddleSegModel, "label_map"
    elif "transform_ops" in config:
        kind, field = fd.vision.classification.PaddleClasModel, "label_ids"
    elif "TopDownEvalAffine" in config:
        kind, field = fd.vision.keypointdetection.PPTinyPose, "keypoints"
    else:
        kind = "SOLOv2" if "SOLOv2" in config else "PaddleDetectionModel"
        kind, field = getattr(fd.vision.detection, kind), "scores"
    return kind(*files, option).predict, attrgetter(field)


def ultralytics(task, file, scratch):
    """On the folder that its OpenVINO export would write."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(scratch))
    sys.modules["openvino_telemetry"] = None
    import openvino
    from ultralytics import YOLO

    folder, network = scratch / "model_openvino_model", openvino.Core().read_model(file)
    openvino.save_model(network, folder / "model.xml", False)
    classes = 255 if task == "semantic" else network.output().shape[1]
    facts = {"task": task, "stride": 32, "batch": 1, "imgsz": list(network.input().shape)[2:]}
    (folder / "metadata.yaml").write_text(
        json.dumps({**facts, "names": list(map(str, range(classes)))})
    )
    model = YOLO(folder, task=task)
    return (
        lambda image: model.predict(image, device="cpu", verbose=False)[0],
        lambda result: np.ravel(
            result.semantic_mask.data if task == "semantic" else result.probs.top1
        ),
    )


if __name__ == "__main__":
    peer, backend, model_path, image_file, result_file = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Both peers log to stdout.
    if peer == "fastdeploy":
        run, values = fastdeploy(backend, Path(model_path))
    else:
        run, values = ultralytics(peer, Path(model_path), Path(result_file).parent)
    frame = cv2.imread(image_file)
    np.save(result_file, values(run(frame)))
    print("ready", file=answers)
    for _ in sys.stdin:
        start = time.perf_counter()
        run(frame)
        print(time.perf_counter() - start, file=answers)
