"""RapidOCR, in its own Python: answers each page's path on stdin with its lines and seconds.

Usage: ocr_peer.py FOLDER THREADS. It is set to do the work that deployrt does at its defaults.
"""

import json
import sys
import time
from functools import cache
from pathlib import Path

import cv2
from rapidocr import RapidOCR

folder, threads = Path(sys.argv[1]), int(sys.argv[2])
models = {
    f"{part}.model_path": str(next(folder.glob(f"*_{part.lower()}_*.onnx")))
    for part in ("Det", "Cls", "Rec")
}
reader = RapidOCR(
    params={
        **models,
        "Det.limit_type": "max",
        "Det.limit_side_len": 960,
        "Det.mean": [0.485, 0.456, 0.406],
        "Det.std": [0.229, 0.224, 0.225],
        "Det.box_thresh": 0.6,
        "Det.unclip_ratio": 1.5,
        "Det.use_dilation": False,
        "Global.use_vertical_padding": False,
        "Global.use_preprocess_img": False,
        "Global.log_level": "error",
        "EngineConfig.onnxruntime.intra_op_num_threads": threads,
    }
)
decoded = cache(cv2.imread)
for line in sys.stdin:
    page = decoded(line.strip())
    start, cpu = time.perf_counter(), time.process_time()
    result = reader(page)
    taken = {"wall": time.perf_counter() - start, "cpu": time.process_time() - cpu}
    print(json.dumps({"text": list(result.txts or ()), **taken}), flush=True)
