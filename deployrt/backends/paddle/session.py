"""A Paddle model, with its NMS cut off, on Paddle Inference."""

from __future__ import annotations

import importlib.metadata
import importlib.util
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from deployrt.backends.base import LoadRequest, Session
from deployrt.backends.paddle.predictor import Predictor
from deployrt.errors import BackendError
from deployrt.extras import install_hint
from deployrt.formats.paddle import PaddleSource
from deployrt.formats.rewired import RewiredSource


def probe(gpu: bool) -> str:
    if importlib.util.find_spec("paddle") is None:
        cure = "Install paddlepaddle-gpu." if gpu else install_hint("paddle")
        raise BackendError("paddle is not installed", cure)
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version("paddlepaddle-gpu")
    if gpu:
        raise BackendError(
            "The installed Paddle is built without CUDA",
            "Replace paddlepaddle by paddlepaddle-gpu.",
        )
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version("paddlepaddle")
    raise BackendError("The package named paddle is not PaddlePaddle", install_hint("paddle"))


def load(request: LoadRequest, gpu: bool) -> Session:
    source = request.store.source
    rewired = source if isinstance(source, RewiredSource) else None
    if rewired is not None and source.format == "paddle":
        if not rewired.only_feeds_differ:
            raise BackendError(
                f"deployrt rearranges the ends of {source.name}, which Paddle Inference cannot do"
            )
        source = rewired.source
    if not isinstance(source, PaddleSource):
        raise BackendError(f"Paddle Inference runs only Paddle models, and {source.name} is none")
    version = probe(gpu)
    predictor = Predictor(request, source, gpu, rewired.original_feeds if rewired else dict)
    return PaddleSession(predictor, version)


class PaddleSession(Session):
    def __init__(self, predictor: Predictor, version: str) -> None:
        self.version, self.max_batch, self.detail = version, predictor.max_batch, predictor.detail
        self._predictor, self._closed = predictor, False
        with predictor.lock:
            predictor.users += 1

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        outputs = self._predictor.run(feeds)
        self.detail = self._predictor.detail
        return outputs

    def unoptimised(self) -> Session:
        """It shares this session's process, as a new one takes seconds to start."""
        return _PlainTwin(self._predictor)

    def slow_down(self) -> bool:
        changed = self._predictor.leave_onednn()
        self.detail = self._predictor.detail
        return changed

    def clone(self) -> Session:
        return PaddleSession(self._predictor, self.version)

    def close(self) -> None:
        with self._predictor.lock:
            if not self._closed:
                self._closed = True
                self._predictor.users -= 1
                if self._predictor.users == 0:
                    self._predictor.stop()


class _PlainTwin(Session):
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        predictor.load_twin()

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return self._predictor.run(feeds, twin=True)

    def clone(self) -> Session:
        return self

    def close(self) -> None:
        self._predictor.drop_twin()
