"""A peer of pixels.py, in its own Python: answers each line on stdin with a frame's seconds.

Usage: pixels_peer.py fastdeploy|ultralytics BACKEND MODEL IMAGE RESULT.npy
"""

import json
import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np


def fastdeploy(backend, folder, scratch):
    import fastdeploy as fd

    option = fd.RuntimeOption()
    getattr(option, f"use_{backend}_backend")()
    option.set_cpu_thread_num(len(os.sched_getaffinity(0)))
    files = [str(folder / name) for name in ("model.pdmodel", "model.pdiparams", "deploy.yaml")]
    if os.path.exists(files[2]):
        model = fd.vision.segmentation.PaddleSegModel(*files, option)
        return model.predict, lambda result: result.label_map
    model = fd.vision.keypointdetection.PPTinyPose(
        *files[:2], str(folder / "infer_cfg.yml"), option
    )
    return model.predict, lambda result: result.keypoints


def ultralytics(backend, file, scratch):
    """On the folder that its OpenVINO export would write."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(scratch))
    sys.modules["openvino_telemetry"] = None
    import openvino
    from ultralytics import YOLO

    folder, network = scratch / "model_openvino_model", openvino.Core().read_model(file)
    openvino.save_model(network, folder / "model.xml", False)
    facts = {"task": "semantic", "stride": 32, "batch": 1, "imgsz": list(network.input().shape)[2:]}
    (folder / "metadata.yaml").write_text(
        json.dumps({**facts, "names": list(map(str, range(255)))})
    )
    model = YOLO(folder, task="semantic")
    return (
        lambda image: model.predict(image, device="cpu", verbose=False)[0],
        lambda result: np.ravel(result.semantic_mask.data),
    )


if __name__ == "__main__":
    peer, backend, model_path, image_file, result_file = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Both peers log to stdout.
    start_peer = {"fastdeploy": fastdeploy, "ultralytics": ultralytics}[peer]
    run, values = start_peer(backend, Path(model_path), Path(result_file).parent)
    frame = cv2.imread(image_file)
    np.save(result_file, values(run(frame)))
    print("ready", file=answers)
    for _ in sys.stdin:
        start = time.perf_counter()
        run(frame)
        print(time.perf_counter() - start, file=answers)
