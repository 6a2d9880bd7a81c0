"""The zoo: real exports of each family, with their frameworks' own results."""

import json
import os
import tarfile
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import deployrt

PADDLE_DETECTORS = [
    "centernet_small",
    "fcos_small",
    "gfl_small",
    "ppyoloe_r_small",
    "rtdetr_small",
    "ssd_small",
    "yolox_small",
]
PADDLE_LOOPS = ["faster_rcnn_small", "mask_rcnn_small", "solov2_small", "ttfnet_small"]
PADDLE_OTHERS = [
    "paddlex_lcnet",
    "pp_humanseg_softmax",
    "pp_lcnet",
    "pp_liteseg_small",
    "pp_tinypose",
]
YOLO_BOXES = ["yolo26n", "yolov10n", "yolov7_end2end", "yolov7_grid", "yolov9t", "yolox"]
YOLO_SHAPES = [
    "yolo11n_pose_dynamic",
    "yolo11n_seg",
    "yolo26n_obb",
    "yolo26n_pose",
    "yolo26n_seg",
    "yolov8n_obb",
    "yolov8n_pose",
    "yolov8n_seg",
    "yolov8n_seg_nms",
]
RTDETRS = ["hf_rtdetr", "rtdetr_authors", "rtdetr_ultralytics", "rtdetr_ultralytics_8_3"]
OTHER_DETRS = ["hf_dfine", "rfdetr", "rfdetr_seg"]
TORCH_OTHERS = ["hf_resnet", "hf_segformer", "torchvision_mobilenet", "yolo26n_sem", "yolov8n_cls"]
REFUSED = ["yolo26n_depth"]
PADDLE = [*PADDLE_DETECTORS, *PADDLE_LOOPS, *PADDLE_OTHERS]
TORCH = [*YOLO_BOXES, *YOLO_SHAPES, *RTDETRS, *OTHER_DETRS, *TORCH_OTHERS, *REFUSED]


@dataclass(frozen=True)
class Entry:
    name: str
    folder: Path
    case: dict
    photos: list

    @property
    def path(self):
        return self.folder / self.case["load"]

    @property
    def keywords(self):
        """For a call."""
        return {"topk": 5} if self.case["task"] == "classify" else self.case["predict_kwargs"]

    def load(self, option=None):
        return deployrt.load(self.path, option, **self.case["load_kwargs"])

    def images(self):
        return [cv2.imread(str(path)) for path in self.photos]

    def expected(self):
        """Each photo's fields."""
        with np.load(self.folder / "expected.npz") as stored:
            fields = {tuple(key.split("/")): stored[key] for key in stored}
        return [
            {field: value for (stem, field), value in fields.items() if stem == photo.stem}
            for photo in self.photos
        ]


def open_entry(name, shared):
    """It is unpacked once for all test processes, beside the cache that they share."""
    root = Path(os.environ["DEPLOYRT_CACHE_DIR"]).with_name("zoo-entries")
    folder = root / name
    if not folder.exists():
        root.mkdir(exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=root))
        origin = "paddle" if name in PADDLE else "torch"
        with tarfile.open(shared / "zoo" / origin / f"{name}.tar.xz", "r|xz") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (draft / Path(member.name).name).write_bytes(archive.extractfile(member).read())
        with suppress(OSError):  # Another process was quicker.
            draft.rename(folder)
    case = json.loads((folder / "case.json").read_text())
    return Entry(name, folder, case, [shared / "images" / photo for photo in case["images"]])
