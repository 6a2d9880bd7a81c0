"""A model in Paddle's process, shared by a session and its clones."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from deployrt.backends.base import LoadRequest
from deployrt.backends.messages import Arrays
from deployrt.backends.paddle.faults import safe_settings
from deployrt.backends.paddle.process import PaddleProcess
from deployrt.cores import usable_cores
from deployrt.errors import BackendError, ModelError
from deployrt.formats.paddle import PaddleSource
from deployrt.formats.paddle.versions import version_gap
from deployrt.log import warn_once

_MOST_THREADS_BY_DEFAULT = 8
_CACHED_SHAPES_BY_DEFAULT = 10
_WITHOUT_ONEDNN = "without oneDNN, which failed on this model"
_PLAIN = {"plain": True, "gpu": False, "onednn": False, "enable_memory_optimize": False}


class Predictor:
    """A process that has ended is started again. It may hold a plain twin of the model too."""

    def __init__(
        self,
        request: LoadRequest,
        source: PaddleSource,
        gpu: bool,
        adapt: Callable[[Arrays], Arrays],
    ) -> None:
        """``adapt`` turns the session's feeds into the program's."""
        self._adapt = adapt
        self.lock = threading.RLock()
        self.users = 0
        self.detail = self._version_gap = ""
        self._source, self._fingerprint = source, source.fingerprint()
        self._process: PaddleProcess | None = None
        self._has_run = False
        option = request.option
        threads = min(usable_cores(), _MOST_THREADS_BY_DEFAULT)
        shapes = option.paddle_infer_option.mkldnn_cache_size
        self._settings = asdict(option.paddle_infer_option) | {
            "plain": False,
            "gpu": gpu,
            "onednn": option.paddle_infer_option.enable_mkldnn and not gpu,
            "device_id": option.device_id,
            "threads": option.cpu_thread_num if option.cpu_thread_num > 0 else threads,
            "mkldnn_cache_size": shapes if shapes >= 0 else _CACHED_SHAPES_BY_DEFAULT,
            **(_PLAIN if request.plain else {}),
        }
        self._call(None)

    def run(self, feeds: Arrays, twin: bool = False) -> dict[str, np.ndarray]:
        feeds = self._adapt(feeds)
        with self.lock:
            if twin:
                self._call(None)
                results = self._running().call({"action": "run", "twin": True}, feeds)
            else:
                results = self._call(feeds)
                self._has_run = True
        # One format names an output after its variable, the other does not.
        return {name: results[name if name in results else held] for name, held in self._outputs}

    def load_twin(self) -> None:
        with self.lock:
            self._call(None)
            self._load(self._settings | _PLAIN, twin=True)

    def drop_twin(self) -> None:
        with self.lock:
            if self._process is not None and self._process.alive:
                self._process.call({"action": "drop", "twin": True}, {})

    def leave_onednn(self) -> bool:
        """False if it is not in use."""
        with self.lock:
            if not self._settings["onednn"]:
                return False
            self._load(self._settings | {"onednn": False})
            self._settings["onednn"], self.detail = False, _WITHOUT_ONEDNN
        return True

    def stop(self) -> None:
        if self._process is not None:
            self._process.close()
            self._process = None

    def _call(self, feeds: Arrays | None) -> dict[str, np.ndarray]:
        """Load the model if need be, and run it if there are feeds."""
        try:
            return self._attempt(feeds, self._settings)
        except BackendError as error:
            if self._has_run:
                raise
            if not self._settings["onednn"]:
                raise self._explained(error) from None
            onednn_failure = error
        self.stop()
        try:
            results = self._attempt(feeds, self._settings | {"onednn": False})
        except BaseException as error:
            self.stop()
            if isinstance(error, BackendError):
                raise self._explained(error) from None
            raise
        self._settings["onednn"], self.detail = False, _WITHOUT_ONEDNN
        warn_once(
            f"{self._source.name} runs on Paddle Inference without oneDNN, which is slower. "
            f"With it: {onednn_failure}"
        )
        return results

    def _explained(self, error: BackendError) -> BackendError:
        if not self._version_gap:
            return error
        cure = f"{self._version_gap} Or use OpenVINO or ONNX Runtime, which need no Paddle."
        return BackendError(error.reason, cure)

    def _attempt(self, feeds: Arrays | None, settings: dict[str, Any]) -> dict[str, np.ndarray]:
        if self._process is None or not self._process.alive:
            self._load(settings)
        run = {"action": "run", "twin": False}
        return {} if feeds is None else self._running().call(run, feeds)

    def _running(self) -> PaddleProcess:
        if self._process is None or not self._process.alive:
            self._process = PaddleProcess(show_log=bool(self._settings["enable_log_info"]))
        return self._process

    def _load(self, settings: dict[str, Any], twin: bool = False) -> None:
        if self._has_run and self._source.fingerprint() != self._fingerprint:
            raise ModelError(f"{self._source.name} has changed since it was loaded. Load it again.")
        with self._source.as_files() as files:
            self._outputs, self._version_gap = files.network.outputs, version_gap(files.network)
            self.max_batch = 1 if files.network.pinned_batch() else None
            paths = {"program": str(files.program_file), "weights": str(files.weights_file)}
            fields = safe_settings(files.network, settings) | paths
            try:
                self._running().call(fields | {"action": "load", "twin": twin}, {})
            except BaseException:
                self.stop()
                raise
