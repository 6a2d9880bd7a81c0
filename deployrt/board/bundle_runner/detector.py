"""The bundle's model: preprocessing, the best backend that is there, and NMS."""

import threading
import weakref
from numbers import Real
from pathlib import Path
from typing import Any, Optional, Tuple, Union

import numpy as np

from .build import Recipe
from .engine import Engine
from .errors import BundleError, UnavailableError, log
from .images import to_bgr
from .nms import detect
from .ort import Session
from .preprocess import Placement, Preprocessor
from .result import DetectionResult
from .settings import NETWORK_FILE, Head, Nms, read_settings

DEFAULT_WORKSPACE = 256  # MiB. With more, a Nano's kernel may kill the build.
_HIGHEST_SCORE = 1.5  # Well above what rounding can make of 1.

PathLike = Union[str, Path]


class Detector:
    """Threads may share one: their calls take turns."""

    def __init__(
        self,
        folder: Optional[PathLike] = None,
        *,
        device: str = "gpu",
        use_trt: bool = True,
        fp16: Optional[bool] = None,
        cache_dir: Optional[PathLike] = None,
        workspace: int = DEFAULT_WORKSPACE,
        use_cudnn: bool = False,
        timing_cache: Optional[PathLike] = None,
    ) -> None:
        """``folder`` is a bundle, by default this one. The rest are the options of infer.py."""
        if device not in ("gpu", "cpu"):
            raise BundleError(f"The device must be gpu or cpu, not {device!r}")
        if type(workspace) is not int or not 0 < workspace <= 1 << 20:
            raise BundleError(f"The workspace is in MiB, from 1 to {1 << 20}, not {workspace!r}")
        root = Path(folder).expanduser() if folder else Path(__file__).resolve().parents[1]
        self._settings = settings = read_settings(root)
        self.labels = settings.labels
        self._preprocessor = Preprocessor(settings.preprocessing)
        recipe = Recipe(
            root / NETWORK_FILE,
            settings.network,
            (settings.fp16 if fp16 is None else fp16) or settings.network.precision == "fp16",
            workspace,
            use_cudnn,
            Path(timing_cache).expanduser() if timing_cache else None,
        )
        cache = Path(cache_dir).expanduser() if cache_dir else root / "cache"
        self._network = _open_network(recipe, cache, device == "gpu", use_trt)
        self.backend = self._network.description
        log.info("Running on %s", self.backend)
        self._lock = threading.RLock()
        # This also runs at exit, while CUDA is still there.
        self._closer = weakref.finalize(self, _close, self._network, self._lock)

    def predict(
        self,
        image: Any,
        conf_threshold: Optional[float] = None,
        nms_iou_threshold: Optional[float] = None,
    ) -> DetectionResult:
        """Detect objects in a BGR array or an image file. Thresholds hold for this call only."""
        settings, pixels = self._settings, to_bgr(image)
        nms = _with_thresholds(settings.nms, conf_threshold, nms_iou_threshold)
        with self._lock:
            if not self._closer.alive:
                raise BundleError("The detector is closed")
            place = self._preprocessor.run(pixels)
            given = {
                "im_shape": [place.im_shape],
                "scale_factor": [place.scale_factor],
                settings.preprocessing.input: self._preprocessor.tensor,
            }
            types = settings.network.inputs
            outputs = self._network.run({n: np.asarray(given[n], types[n]) for n in types})
            raw = [np.asarray(outputs[name][0], np.float32) for name in settings.head.outputs]
            boxes, scores, labels = detect(settings.head.layout, raw, nms)
        if len(scores) and scores.max() > _HIGHEST_SCORE:
            raise BundleError(
                f"The network gave a score of {scores.max():g}, so its outputs are not in the "
                f"layout {settings.head.layout}. Try the model with deployrt predict."
            )
        boxes = _in_image(boxes, settings.head, place, pixels.shape)
        return DetectionResult(boxes.tolist(), scores.tolist(), labels.tolist(), self.labels)

    def close(self) -> None:
        self._closer()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *failure: Any) -> None:
        self.close()


def _open_network(recipe: Recipe, cache: Path, gpu: bool, use_trt: bool) -> Union[Engine, Session]:
    no_tensorrt = ""
    if gpu and use_trt:
        try:
            return Engine(recipe, cache)
        except UnavailableError as error:
            no_tensorrt = str(error)
    try:
        session = Session(recipe.file, recipe.network.precision, gpu)
    except BundleError as error:
        advice = no_tensorrt or "TensorRT is tried with --device gpu --use_trt True"
        raise BundleError(f"Nothing can run the network. {error}. {advice}.") from error
    if no_tensorrt:
        log.warning("Using ONNX Runtime, because %s.", no_tensorrt)
    if recipe.fp16 and recipe.network.precision != "fp16":
        log.warning("FP16 needs TensorRT, so the network runs in FP32")
    return session


def _close(network: Union[Engine, Session], lock: Any) -> None:
    with lock:
        network.close()


def _with_thresholds(nms: Nms, score: Optional[float], iou: Optional[float]) -> Nms:
    for name, value in (("conf_threshold", score), ("nms_iou_threshold", iou)):
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise BundleError(f"{name} must be from 0 to 1, not {value!r}")
    if score is not None:
        nms = nms._replace(score_threshold=score, post_threshold=score)
    return nms if iou is None else nms._replace(iou_threshold=iou)


def _in_image(
    boxes: np.ndarray, head: Head, place: Placement, shape: Tuple[int, ...]
) -> np.ndarray:
    def corners(y: float, x: float) -> np.ndarray:
        return np.array([x, y, x, y], np.float32)

    height, width = shape[:2]
    if head.space == "network":
        boxes = (boxes - corners(*place.offset)) / corners(*place.scale_factor)
    elif head.space == "unit":
        boxes = boxes / corners(1 / height, 1 / width)
    return boxes.clip(0, corners(height, width)) if head.clip else boxes
