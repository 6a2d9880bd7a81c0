"""The models that can be asked for by name."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from typing import Any

from deployrt.errors import OptionError
from deployrt.hub.catalogue import (
    APACHE,
    FASTDEPLOY_FILES,
    LOAD_KEYWORDS,
    OCR_DIRECTIONS,
    OCR_PIPELINES,
)

MIRROR_VARIABLE = "DEPLOYRT_MODEL_MIRROR"
DEFAULT_MODEL = "facebook/detr-resnet-50"

_FASTDEPLOY = "https://bj.bcebos.com/paddlehub/fastdeploy"
_PADDLEOCR = "https://paddleocr.bj.bcebos.com"
_SUFFIXES = {"paddle": ".tgz", "onnx": ".onnx", "text": ".txt", "safetensors": ""}
_MOST_SUGGESTIONS = 12


@dataclass(frozen=True)
class NamedModel:
    name: str
    format: str
    licence: str
    host: str = _FASTDEPLOY
    category: str = "detection"
    parts: tuple[NamedModel, ...] = ()  # The downloads that its folder holds, if there are several.

    @property
    def file_name(self) -> str:
        is_plain_tar = self.host.startswith(_PADDLEOCR)
        return self.name + (".tar" if is_plain_tar else _SUFFIXES[self.format])

    @property
    def url(self) -> str:
        if self.parts:
            return self.parts[0].url
        # huggingface_hub has a mirror setting of its own.
        mirror = "" if self.format == "safetensors" else os.environ.get(MIRROR_VARIABLE)
        return f"{(mirror or self.host).rstrip('/')}/{self.file_name}"

    @property
    def urls(self) -> list[str]:
        return [part.url for part in self.parts or (self,)]

    @property
    def keywords(self) -> dict[str, str]:
        """For ``load``."""
        fitting = (given for name, given in LOAD_KEYWORDS.items() if re.fullmatch(name, self.name))
        return next(fitting, {})


def _spelt_out(pattern: str) -> list[str]:
    pieces = (piece.split(",") for piece in re.split("[{}]", pattern))
    return list(map("".join, product(*pieces)))


def _ocr_pipeline(name: str, folder: str, dictionary: str) -> NamedModel:
    # The recogniser comes last, so that an unfinished folder never passes for a pipeline.
    stages = ((folder, f"{name}_det_infer"), OCR_DIRECTIONS, (folder, f"{name}_rec_infer"))
    *first, last = (
        NamedModel(stage, "paddle", APACHE, f"{_PADDLEOCR}/{place}", "ocr")
        for place, stage in stages
    )
    parts = (*first, NamedModel(dictionary, "text", APACHE), last)
    return NamedModel(name, "paddle", APACHE, category="ocr", parts=parts)


NAMED_MODELS = (
    NamedModel(DEFAULT_MODEL, "safetensors", APACHE, "https://huggingface.co"),
    NamedModel(
        "ppyoloe_plus_crn_m_80e_coco", "paddle", APACHE, "https://bj.bcebos.com/fastdeploy/models"
    ),
    *(
        NamedModel(name, file_format, licence, category=category)
        for (category, file_format, licence), patterns in FASTDEPLOY_FILES.items()
        for pattern in patterns.split()
        for name in _spelt_out(pattern)
    ),
    *(_ocr_pipeline(name, *details) for name, details in OCR_PIPELINES.items()),
)
_BY_NAME = {model.name.lower(): model for model in NAMED_MODELS}


def find_named_model(name: str) -> NamedModel | None:
    return _BY_NAME.get(name.lower())


def suggest_names(given: str) -> str:
    """A sentence for a name that is unknown."""
    wanted = given.lower()
    similar = [name for name in _BY_NAME if wanted in name] or get_close_matches(wanted, _BY_NAME)
    names = ", ".join(_BY_NAME[name].name for name in similar[:_MOST_SUGGESTIONS])
    return f"{f'Similar names: {names}. ' if names else ''}deployrt cache list prints all names."


def get_model_list(category: str | None = None) -> dict[str, list[dict[str, Any]]]:
    """The models that ``download_model`` knows, by category. This needs no network."""
    listed: dict[str, list[dict[str, Any]]] = {}
    for model in NAMED_MODELS:
        fields = ("name", "format", "url", "licence", "urls")
        listed.setdefault(model.category, []).append({key: getattr(model, key) for key in fields})
    if category is None:
        return listed
    if category.lower() not in listed:
        raise OptionError(f"There is no category {category!r}. They are: {', '.join(listed)}.")
    return {category: listed[category.lower()]}
