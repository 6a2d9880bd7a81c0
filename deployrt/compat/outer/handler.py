"""FastDeploy's handlers, which turn a request's ``data`` into its ``result``."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from deployrt.compat.inner.base64_images import image_in
from deployrt.compat.inner.results import fd_result_to_json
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
        takes = predictor.keywords if isinstance(predictor, Model) else {}
        given = {
            name: value
            for name, value in (parameters or {}).items()
            if name in takes and value is not None
        }
        return fd_result_to_json(predictor.predict(to_bgr(image_in(data)), **given))
