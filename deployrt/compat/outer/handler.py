"""FastDeploy's handlers, which turn a request's ``data`` into its ``result``."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from deployrt.compat.inner.base64_images import image_in
from deployrt.compat.inner.results import fd_result_to_json
from deployrt.jobs.selection import class_ids
from deployrt.media.images import to_bgr
from deployrt.vision.model import Model

__all__ = ["BaseModelHandler", "VisionModelHandler"]


class BaseModelHandler(ABC):
    @classmethod
    @abstractmethod
    def process(cls, predictor: Any, data: Any, parameters: dict[str, Any] | None) -> Any:
        """Answer one request with anything that can be written as JSON."""


class VisionModelHandler(BaseModelHandler):
    """``SimpleServer`` batches the requests of this class. Those of a subclass run one by one."""

    @classmethod
    def process(cls, predictor: Any, data: Any, parameters: dict[str, Any] | None) -> Any:
        image, parameters = to_bgr(image_in(data)), parameters or {}
        if not isinstance(predictor, Model):
            return fd_result_to_json(predictor.predict(image))
        takes = (*predictor.keywords, "agnostic_nms")
        given = {name: parameters[name] for name in takes if parameters.get(name) is not None}
        result = predictor.predict(image, **given)
        if (classes := parameters.get("classes")) not in (None, "", [], ()):
            words = classes if isinstance(classes, list | tuple) else [classes]
            result = result.filter(classes=class_ids(words, predictor.labels))
        return fd_result_to_json(result)
