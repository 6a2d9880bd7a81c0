"""A Paddle model, with its NMS cut off, on Paddle Inference."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict

import numpy as np

from deployrt.backends.base import LoadRequest, Session
from deployrt.backends.paddle.process import PaddleProcess
from deployrt.cores import usable_cores
from deployrt.errors import BackendError, ModelError
from deployrt.extras import install_hint
from deployrt.formats.paddle import PaddleSource
from deployrt.log import warn_once

_MOST_THREADS_BY_DEFAULT = 8
_CACHED_SHAPES_BY_DEFAULT = 10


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
    if not isinstance(source, PaddleSource):
        raise BackendError(f"Paddle Inference runs only Paddle models, and {source.name} is none")
    version = probe(gpu)
    predictor = _Predictor(request, source, gpu)
    return PaddleSession(predictor, version)


class _Predictor:
    """The model in its process, shared by clones. A process that has ended is started again."""

    def __init__(self, request: LoadRequest, source: PaddleSource, gpu: bool) -> None:
        self.lock = threading.RLock()
        self.users = 0
        self.detail = ""
        self._source, self._fingerprint = source, source.fingerprint()
        self._process: PaddleProcess | None = None
        self._has_run = False
        option = request.option
        threads = min(usable_cores(), _MOST_THREADS_BY_DEFAULT)
        shapes = option.paddle_infer_option.mkldnn_cache_size
        self._onednn = option.paddle_infer_option.enable_mkldnn and not gpu
        self._settings = asdict(option.paddle_infer_option) | {
            "gpu": gpu,
            "device_id": option.device_id,
            "threads": option.cpu_thread_num if option.cpu_thread_num > 0 else threads,
            "mkldnn_cache_size": shapes if shapes >= 0 else _CACHED_SHAPES_BY_DEFAULT,
        }
        self._call(None)

    def run(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        with self.lock:
            results = self._call(feeds)
            self._has_run = True
        # One format names an output after its variable, the other does not.
        return {name: results[name if name in results else held] for name, held in self._outputs}

    def stop(self) -> None:
        if self._process is not None:
            self._process.close()
            self._process = None

    def _call(self, feeds: Mapping[str, np.ndarray] | None) -> dict[str, np.ndarray]:
        """Load the model if need be, and run it if there are feeds."""
        try:
            return self._attempt(feeds, self._onednn)
        except BackendError as error:
            if self._has_run or not self._onednn:
                raise
            onednn_failure = error
        self.stop()
        try:
            results = self._attempt(feeds, onednn=False)
        except BaseException:
            self.stop()
            raise
        self._onednn, self.detail = False, "without oneDNN, which failed on this model"
        warn_once(
            f"{self._source.name} runs on Paddle Inference without oneDNN, which is slower. "
            f"With it: {onednn_failure}"
        )
        return results

    def _attempt(
        self, feeds: Mapping[str, np.ndarray] | None, onednn: bool
    ) -> dict[str, np.ndarray]:
        if self._process is None or not self._process.alive:
            self._process = self._start(onednn)
        return {} if feeds is None else self._process.call({}, feeds)

    def _start(self, onednn: bool) -> PaddleProcess:
        if self._has_run and self._source.fingerprint() != self._fingerprint:
            raise ModelError(f"{self._source.name} has changed since it was loaded. Load it again.")
        with self._source.as_files() as files:
            self._outputs = files.network.outputs
            self.max_batch = 1 if files.network.pinned_batch() else None
            paths = {"program": str(files.program_file), "weights": str(files.weights_file)}
            process = PaddleProcess(show_log=bool(self._settings["enable_log_info"]))
            try:
                process.call(
                    self._settings | paths | {"onednn": onednn, "verify": not self._has_run}, {}
                )
            except BaseException:
                process.close()
                raise
        return process


class PaddleSession(Session):
    def __init__(self, predictor: _Predictor, version: str) -> None:
        self.version, self.max_batch, self.detail = version, predictor.max_batch, predictor.detail
        self._predictor, self._closed = predictor, False
        with predictor.lock:
            predictor.users += 1

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        outputs = self._predictor.run(feeds)
        self.detail = self._predictor.detail
        return outputs

    def clone(self) -> Session:
        return PaddleSession(self._predictor, self.version)

    def close(self) -> None:
        with self._predictor.lock:
            if not self._closed:
                self._closed = True
                self._predictor.users -= 1
                if self._predictor.users == 0:
                    self._predictor.stop()
