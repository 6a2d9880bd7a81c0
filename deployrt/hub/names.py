"""The models that can be asked for by name."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal

from deployrt.errors import OptionError

MIRROR_VARIABLE = "DEPLOYRT_MODEL_MIRROR"
DEFAULT_MODEL = "facebook/detr-resnet-50"

_FASTDEPLOY = "https://bj.bcebos.com/paddlehub/fastdeploy"


@dataclass(frozen=True)
class NamedModel:
    name: str
    format: Literal["paddle", "onnx", "safetensors"]
    licence: str
    host: str = _FASTDEPLOY

    @property
    def file_name(self) -> str:
        return self.name + {"paddle": ".tgz", "onnx": ".onnx", "safetensors": ""}[self.format]

    @property
    def url(self) -> str:
        # huggingface_hub has a mirror setting of its own.
        mirror = "" if self.format == "safetensors" else os.environ.get(MIRROR_VARIABLE)
        return f"{(mirror or self.host).rstrip('/')}/{self.file_name}"


NAMED_MODELS = (
    NamedModel(DEFAULT_MODEL, "safetensors", "Apache-2.0", "https://huggingface.co"),
    NamedModel("picodet_l_320_coco_lcnet", "paddle", "Apache-2.0"),
    NamedModel("ppyoloe_crn_l_300e_coco", "paddle", "Apache-2.0"),
    NamedModel(
        "ppyoloe_plus_crn_m_80e_coco",
        "paddle",
        "Apache-2.0",
        "https://bj.bcebos.com/fastdeploy/models",
    ),
    NamedModel("ppyolo_r50vd_dcn_1x_coco", "paddle", "Apache-2.0"),
    NamedModel("ppyolov2_r101vd_dcn_365e_coco", "paddle", "Apache-2.0"),
    NamedModel("yolov3_darknet53_270e_coco", "paddle", "Apache-2.0"),
    NamedModel("yolov5n", "onnx", "GPL-3.0"),
    NamedModel("yolov5s", "onnx", "GPL-3.0"),
    NamedModel("yolov8n", "onnx", "GPL-3.0"),
    NamedModel("yolov8s", "onnx", "GPL-3.0"),
)


def find_named_model(name: str) -> NamedModel | None:
    return next((model for model in NAMED_MODELS if model.name == name.lower()), None)


def get_model_list(category: str | None = None) -> dict[str, list[dict[str, str]]]:
    """The models that ``download_model`` knows, by category. This needs no network."""
    if category is not None and category.lower() != "detection":
        raise OptionError(f"There is no category {category!r}. The only one is 'detection'.")
    return {
        category or "detection": [
            {"name": model.name, "format": model.format, "url": model.url, "licence": model.licence}
            for model in NAMED_MODELS
        ]
    }
