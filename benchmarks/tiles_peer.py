"""SAHI, in its own Python: answers each line on stdin with a picture's seconds and rows.

Usage: tiles_peer.py MODEL.onnx SCRATCH_FOLDER
"""

import json
import os
import sys
import time

import cv2

if __name__ == "__main__":
    file, scratch = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Ultralytics logs to stdout.
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=scratch)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=file, device="cpu", task="detect"
    )
    model.device = "cpu"  # Given SAHI's torch.device, Ultralytics loads the file for every tile.
    for line in sys.stdin:
        path, tile, model.confidence_threshold = json.loads(line)
        picture = cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)
        start = time.perf_counter()
        found = get_sliced_prediction(picture, model, tile, tile, verbose=0).object_prediction_list
        seconds = time.perf_counter() - start
        rows = [[*one.bbox.to_xyxy(), one.score.value, one.category.id] for one in found]
        print(json.dumps([seconds, rows], default=float), file=answers)
