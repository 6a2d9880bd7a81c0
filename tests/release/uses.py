"""Things that a user does in the folder of recorded files, with public names only."""

import base64
import contextlib
import io
import json
import pickle
import re
from pathlib import Path

from fastapi.testclient import TestClient

import deployrt
from deployrt import cli

PHOTO = "photos/1.png"
YOLO = "models/yolov8.onnx"
EVAL = "--images photos --annotations annotations.json"
COMMANDS = {
    "predict": f"predict photos clip.avi --model {YOLO} --no-save --json -",
    "predict-chosen": f"predict {PHOTO} --model {YOLO} --classes 1 --conf 0.3 --iou 0.2 --json -",
    "predict-missing": f"predict missing.png {PHOTO} --model models/paddle --no-save --json -",
    "coco": f"predict photos --model {YOLO} --no-save --coco - --annotations annotations.json",
    "eval": f"eval --model {YOLO} {EVAL} --json",
    "inspect-yolo": f"inspect {YOLO} --no-backends --json",
    "inspect-paddle": "inspect models/paddle --no-backends --json",
    "inspect-export": "inspect exports/trt-plugin.onnx --no-backends --json",
}
# Their values depend on the machine, so only their keys are kept.
MEASURING_COMMANDS = {
    "verify": f"verify {YOLO} {PHOTO} --device cpu --json",
    "bench": f"bench {YOLO} --image {PHOTO} --backend openvino --seconds 0.05 --json",
    "doctor": "doctor --json",
    "cache": "cache list --json",
}


def run(line):
    """A command's exit code, and the JSON values that it prints."""
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out:
        code = cli.main(line.split())
    out.seek(0)
    text = out.read().replace(str(Path.cwd()), "HERE")
    text = re.sub(r'(?<="seconds_per_image": )[-+.e0-9]+', "0", text)
    parts = text.splitlines() if line.endswith("--json -") else [text]
    return {"exit code": code, "printed": [json.loads(part) for part in parts]}


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in key_paths(item, f"{path}/{key}")}
    if isinstance(value, list):
        return {path}.union(*(key_paths(item, path) for item in value))
    return {path} | {path[: end.start()] for end in re.finditer("(?<!^)/", path)}


def detections(result):
    return {
        "boxes": result.boxes,
        "scores": result.scores,
        "label_ids": result.label_ids,
        "class_names": result.class_names,
    }


def served():
    """The server's routes, its metrics, and its answers to good and bad requests."""
    photo = Path(PHOTO).read_bytes()
    payload = {"data": {"image": base64.b64encode(photo).decode()}, "parameters": {}}
    with deployrt.load(YOLO) as model, TestClient(deployrt.serving.create_app({"m": model})) as web:
        named = web.post("/v1/models/m/predict?conf_threshold=0.6", content=photo)
        form = web.post("/predict", files={"image": photo}, data={"nms_iou_threshold": "0.1"})
        paths = web.get("/openapi.json").json()["paths"]
        return {
            "routes": {path: dict.fromkeys(methods, True) for path, methods in paths.items()},
            "whole body": named.json(),
            "form": form.json(),
            "fastdeploy": json.loads(web.post("/fd/m", json=payload).json()["result"]),
            "models": web.get("/v1/models").json(),
            "health": web.get("/health").json(),
            "statuses": {
                "docs": web.get("/docs").status_code,
                "damaged image": web.post("/predict", content=photo[:60]).status_code,
                "unknown model": web.post("/v1/models/x/predict", content=photo).status_code,
                "out of range": web.post("/predict?conf_threshold=2", content=photo).status_code,
                "unknown parameter": web.post("/predict?colour=1", content=photo).status_code,
            },
            "metrics": dict(re.findall(r"# TYPE (deployrt_\w+) (\w+)", web.get("/metrics").text)),
        }


class Pickler(pickle.Pickler):
    """A model pickles with absolute paths. These two keep them relative to the working folder."""

    def persistent_id(self, value):
        if isinstance(value, str | Path) and str(value).startswith(str(Path.cwd())):
            return isinstance(value, Path), Path(value).relative_to(Path.cwd()).as_posix()
        return None


class Unpickler(pickle.Unpickler):
    def persistent_load(self, saved):
        is_path, relative = saved
        return Path.cwd() / relative if is_path else str(Path.cwd() / relative)
