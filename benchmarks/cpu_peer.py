"""One peer, in its own Python: answers each line on stdin with the seconds that a frame took.

Usage: cpu_peer.py fastdeploy|paddle|ultralytics SETTING CLASS IMAGE_OR_FOLDER RESULT.npy FILE...
"""

import json
import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np

THREADS = len(os.sched_getaffinity(0))


def fastdeploy(backend, model_class, files):
    import fastdeploy as fd

    option = fd.RuntimeOption()
    getattr(option, f"use_{backend}_backend")()
    option.set_cpu_thread_num(THREADS)
    model = getattr(fd.vision.detection, model_class)(*files, runtime_option=option)
    return model.predict, lambda r: np.column_stack([r.label_ids, r.scores, r.boxes])


def paddle(setting, model_class, files):
    """Paddle Inference on PP-YOLO, after the preprocessing that its infer_cfg.yml lists."""
    from paddle import inference

    config = inference.Config(*files[:2])
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(THREADS)
    config.enable_mkldnn() if setting == "onednn" else config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

    def predict(image, side=608):
        rgb = cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC)[..., ::-1]
        feeds = {
            "image": ((rgb.astype(np.float32) / 255 - mean) / std).transpose(2, 0, 1),
            "im_shape": [side, side],
            "scale_factor": [side / image.shape[0], side / image.shape[1]],
        }
        for name, value in feeds.items():
            predictor.get_input_handle(name).copy_from_cpu(np.array([value], np.float32, order="C"))
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return predict, np.asarray


def ultralytics(backend, model_class, files):
    """Ultralytics at deployrt's settings: on the ONNX file for "cuda", and otherwise on the folder
    that its OpenVINO export would write. A second file argument is more of its metadata, as JSON.
    """
    folder = Path(sys.argv[5]).with_name("model_openvino_model")
    os.environ.update(
        YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder.parent)
    )
    sys.modules["openvino_telemetry"] = None
    import torch
    from ultralytics import YOLO

    if backend == "cuda":
        import onnxruntime

        onnxruntime.preload_dlls()
        model, device = YOLO(files[0], task="detect"), 0
    else:
        import openvino

        openvino.save_model(openvino.Core().read_model(files[0]), folder / "model.xml", False)
        facts = {"task": "detect", "stride": 32, "batch": 1, "imgsz": [640, 640]}
        names = list(map(str, range(80)))
        facts |= {"names": names, **json.loads(files[1] if files[1:] else "{}")}
        (folder / "metadata.yaml").write_text(json.dumps(facts))
        model, device = YOLO(folder, task=facts["task"]), "cpu"

    def rows_of(result):
        if (rotated := result.obb) is None:
            return result.boxes.data.cpu()
        return torch.column_stack([rotated.xyxy, rotated.conf, rotated.cls]).cpu()

    def predict(source):
        results = model.predict(source, True, conf=0.25, iou=0.5, device=device, verbose=False)
        return [rows_of(result) for result in results][-1]

    return predict, lambda rows: rows.numpy()[:, [5, 4, 0, 1, 2, 3]]


if __name__ == "__main__":
    peer, setting, model_class, image_file, result_file, *model_files = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Both peers log to stdout.
    run, to_rows = {one.__name__: one for one in (fastdeploy, paddle, ultralytics)}[peer](
        setting, model_class, model_files
    )
    frame = image_file if os.path.isdir(image_file) else cv2.imread(image_file)
    np.save(result_file, to_rows(run(frame)))
    print("ready", file=answers)
    for _ in sys.stdin:
        start = time.perf_counter()
        run(frame)
        print(time.perf_counter() - start, file=answers)
