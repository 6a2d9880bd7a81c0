"""Driving the kernels of nms.cu."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.driver import Driver, Stream
from deployrt.cuda.kernels import load_kernels
from deployrt.ops.nms.candidates import CandidateLayout, Rows, nan_scores_error, view_candidates
from deployrt.ops.nms.mapping import BoxMapping
from deployrt.ops.nms.settings import NmsSettings
from deployrt.tensors import Shape

SOURCE = Path(__file__).with_name("nms.cu")
_JOB = struct.Struct("<9Q 18i 6f")
_MAPPING = struct.Struct("<4f 2i")
_METHODS = ("hard", "matrix", "none")
_HEADER_WORDS, _ROW_WORDS = 2, 6
_ROWS_DOWNLOADED = 1024  # With every frame. More than that take a second download.


def fixed_settings(settings: NmsSettings) -> tuple[str, int, bool]:
    """The settings that decide the buffers and the launches."""
    return settings.method, settings.keep_top_k, settings.multi_label


class DeviceNms:
    """NMS over one batch of network outputs. Its settings are a block of device memory that the
    caller uploads; only those that ``fixed_settings`` names cannot change."""

    def __init__(
        self,
        driver: Driver,
        cache: Cache,
        stream: Stream,
        layout: CandidateLayout,
        outputs: Sequence[tuple[int, Shape]],
        dtype: np.dtype,
        settings: NmsSettings,
    ) -> None:
        self._stream = stream
        self._kernels = load_kernels(driver, cache, SOURCE, HALF=dtype == np.float16)
        self._matrix = settings.method == "matrix"
        self._batch = outputs[0][1][0]
        self.block_size = _JOB.size + _MAPPING.size * self._batch
        self._heads, self._layout, (self._classes, anchors) = _locate(layout, outputs, dtype)
        self._anchors = anchors
        classes_lie_together = self._layout[-1] == 1 and not self._heads[-1]
        self._collects = not (classes_lie_together and settings.multi_label)

        entrants = self._classes * anchors
        rows = entrants if settings.keep_top_k < 0 else min(settings.keep_top_k, entrants)
        self._result_words = _HEADER_WORDS + _ROW_WORDS * rows
        fetched_words = _HEADER_WORDS + _ROW_WORDS * min(rows, _ROWS_DOWNLOADED)
        # Counters, entrants, survivors, worst IoUs and results, as in the kernels' Job.
        sizes = [4 * (self._classes + 2), 8 * entrants, 8 * entrants, 4 * entrants * self._matrix]
        with ExitStack() as owned:
            self._scratch = [
                owned.enter_context(closing(driver.allocate(size * self._batch))).pointer
                for size in (*sizes, 4 * self._result_words)
            ]
            pinned = driver.allocate_pinned(4 * fetched_words * self._batch)
            self._fetched = owned.enter_context(closing(pinned)).array.view(np.int32)
            self._fetched = self._fetched.reshape(self._batch, fetched_words)
            zeros = np.zeros(sizes[0] * self._batch, np.uint8)
            stream.upload(self._scratch[0], zeros)
            stream.synchronize()
            self.close = owned.pop_all().close

    def pack(self, address: int, settings: NmsSettings, mappings: Sequence[BoxMapping]) -> bytes:
        """The block to upload to ``address``."""
        job = _JOB.pack(
            *self._heads,
            address + _JOB.size,
            *self._scratch,
            self._anchors,
            self._classes,
            self._result_words,
            self._collects,
            *self._layout,
            _METHODS.index(settings.method),
            settings.nms_top_k,
            settings.keep_top_k,
            settings.background_label,
            settings.multi_label,
            settings.group_by_class,
            settings.gaussian,
            settings.score_threshold,
            settings.iou_threshold,
            settings.eta,
            settings.post_threshold,
            settings.gaussian_sigma,
            not settings.normalized,
        )
        return job + b"".join(_MAPPING.pack(*m.offset, *m.scale, *m.clip_to) for m in mappings)

    def enqueue(self, address: int) -> None:
        """Queue the kernels and the download of their result."""
        classes, batch = self._classes, self._batch
        launches = [("suppress", (classes, 1, batch), 1024)]
        if self._collects:
            launches.insert(0, ("collect", (-(-classes * self._anchors // 512), 1, batch), 256))
        if self._matrix:
            grid = (min(-(-self._anchors // 32), 64), classes, batch)
            launches += [("find_worst_ious", grid, 256), ("decay", grid, 256)]
        for name, grid, threads in (*launches, ("finish", (1, 1, batch), 1024)):
            self._stream.launch(self._kernels[name], grid, (threads, 1, 1), (address,))
        if self._fetched.shape[1] == self._result_words:
            self._stream.download(self._fetched, self._result_address(0))
        else:
            for image in range(batch):
                self._stream.download(self._fetched[image], self._result_address(image))

    def rows(self, image: int) -> Rows:
        """One image's result, once the stream is idle."""
        words = self._fetched[image]
        count, saw_nan = words[:_HEADER_WORDS].tolist()
        if saw_nan:
            raise nan_scores_error()
        end = _HEADER_WORDS + _ROW_WORDS * count
        if end > len(words):
            words = np.empty(end, np.int32)
            self._stream.download(words, self._result_address(image))
            self._stream.synchronize()
        words = words[_HEADER_WORDS:end].copy()
        floats = words.view(np.float32)
        return (
            floats[: 4 * count].reshape(count, 4),
            floats[4 * count : 5 * count],
            words[5 * count :],
        )

    def _result_address(self, image: int) -> int:
        return self._scratch[-1] + 4 * self._result_words * image


def _locate(
    layout: CandidateLayout, outputs: Sequence[tuple[int, Shape]], dtype: np.dtype
) -> tuple[list[int], list[int], Shape]:
    """The device addresses and strides of the views that the CPU kernels get."""
    stand_ins = [np.empty((2, *shape[1:]), dtype) for _, shape in outputs]  # Never touched.
    first, second = (view_candidates(layout, stand_ins, image) for image in (0, 1))

    def address(view: np.ndarray | None) -> int:
        for stand_in, (pointer, _) in zip(stand_ins, outputs, strict=True):
            if view is not None and view.base is stand_in:
                return int(pointer + view.ctypes.data - stand_in.ctypes.data)
        return 0

    def strides(view: np.ndarray, next_image: np.ndarray) -> list[int]:
        steps = (next_image.ctypes.data - view.ctypes.data, *view.strides)
        return [step // dtype.itemsize for step in steps]

    return (
        [address(first.boxes), address(first.scores), address(first.objectness)],
        [first.centred, *strides(first.boxes, second.boxes), *strides(first.scores, second.scores)],
        first.scores.shape,
    )
