"""Driving the kernels of nms.cu."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.driver import Driver, Grid, Stream
from deployrt.cuda.kernels import load_kernels
from deployrt.ops.nms.candidates import CandidateLayout, Rows, nan_scores_error, view_candidates
from deployrt.ops.nms.mapping import BoxMapping
from deployrt.ops.nms.settings import NmsSettings
from deployrt.tensors import Shape

SOURCE = Path(__file__).with_name("nms.cu")
_JOB = struct.Struct("<11Q 19i 6f 4x")
_MAPPING = struct.Struct("<4f 2i")
_METHODS = ("hard", "matrix", "none")
_HEADER_WORDS, _ROW_WORDS = 4, 6
_BINS = 1024
_TALLY_WORDS = 2 * _BINS + 3
_ROWS_ON_HOST = 1024  # The last kernel writes up to this many to host memory. More are downloaded.
_SHORTEST_SHORTLIST = 1000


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
        kernels = load_kernels(driver, cache, SOURCE, HALF=dtype == np.float16)
        self._matrix = settings.method == "matrix"
        self._batch = outputs[0][1][0]
        self.block_size = 2 * _JOB.size + _MAPPING.size * self._batch
        self._heads, self._layout, (self._classes, anchors) = _locate(layout, outputs, dtype)
        self._anchors = anchors
        self._launches = [
            (kernels[name], grid, (threads, 1, 1))
            for name, grid, threads in self._plan_launches(settings.multi_label)
        ]

        entrants = self._classes * anchors
        rows = entrants if settings.keep_top_k < 0 else min(settings.keep_top_k, entrants)
        self._spilled_words = _words(rows) if rows > _ROWS_ON_HOST else 0
        result_words = _HEADER_WORDS + _words(min(rows, _ROWS_ON_HOST))
        counts = [4 * _TALLY_WORDS, 4 * self._classes]
        lists = [8 * entrants, 8 * entrants, 4 * entrants * self._matrix, 4 * self._spilled_words]
        with ExitStack() as owned:
            self._scratch = [  # In the order of the kernels' Job.
                owned.enter_context(closing(driver.allocate(size * self._batch))).pointer
                for size in (*counts, *lists)
            ]
            pinned = driver.allocate_pinned(4 * result_words * self._batch)
            self._results_address = owned.enter_context(closing(pinned)).pointer
            self._results = list(pinned.array.view(np.int32).reshape(self._batch, result_words))
            zeros = np.zeros(max(counts) * self._batch, np.uint8)
            for pointer, size in zip(self._scratch, counts, strict=False):
                stream.upload(pointer, zeros[: size * self._batch])
            stream.synchronize()
            self.close = owned.pop_all().close

    def pack(self, address: int, settings: NmsSettings, mappings: Sequence[BoxMapping]) -> bytes:
        """The block to upload to ``address``: a job with a shortlist, and one without."""
        self._whole_job = address + _JOB.size
        jobs = [
            _JOB.pack(
                *self._heads,
                address + 2 * _JOB.size,
                *self._scratch,
                self._results_address,
                self._anchors,
                self._classes,
                self._spilled_words,
                len(self._results[0]),
                *self._layout,
                shortlist,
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
            for shortlist in (_shortlist(settings), 0)
        ]
        return b"".join(jobs + [_MAPPING.pack(*m.offset, *m.scale, *m.clip_to) for m in mappings])

    def enqueue(self, address: int) -> None:
        for kernel, grid, block in self._launches:
            self._stream.launch(kernel, grid, block, (address,))

    def collect(self, count: int) -> list[Rows]:
        """Wait for the first ``count`` images' results. The network's outputs must still stand."""
        self._stream.synchronize()
        return [self._rows(image) for image in range(count)]

    def _rows(self, image: int) -> Rows:
        words = self._results[image]
        count, saw_nan, shortlist_ran_out, _ = words[:_HEADER_WORDS].tolist()
        if saw_nan:
            raise nan_scores_error()
        if shortlist_ran_out:
            self.enqueue(self._whole_job)
            self._stream.synchronize()
            count = int(words[0])
        end = _HEADER_WORDS + _ROW_WORDS * count
        if end <= len(words):
            words = words[_HEADER_WORDS:end].copy()
        else:
            words = np.empty(_ROW_WORDS * count, np.int32)
            self._stream.download(words, self._scratch[-1] + 4 * self._spilled_words * image)
            self._stream.synchronize()
        floats = words.view(np.float32)
        return (
            floats[: 4 * count].reshape(count, 4),
            floats[4 * count : 5 * count],
            words[5 * count :],
        )

    def _plan_launches(self, multi_label: bool) -> Iterator[tuple[str, Grid, int]]:
        classes, anchors, batch = self._classes, self._anchors, self._batch
        classes_lie_together = self._layout[-1] == 1 and not self._heads[-1]
        if multi_label and classes_lie_together:
            yield "list_by_class", (classes, 1, batch), _BINS
        else:
            shares = -(-classes // 16) if multi_label else 1
            yield "list_by_anchor", (-(-anchors // 64), shares, batch), 64
        yield "suppress", (classes, 1, batch), _BINS
        if self._matrix:
            for name in ("find_worst_ious", "decay"):
                yield name, (min(-(-anchors // 32), 64), classes, batch), 256
        yield "finish", (1, 1, batch), _BINS


def _words(rows: int) -> int:
    """Room for an even number of rows, so that every image's corners lie 16 bytes apart."""
    return _ROW_WORDS * (rows + rows % 2)


def _shortlist(settings: NmsSettings) -> int:
    """How many of the best candidates are usually enough, or 0 if all must compete."""
    decay_may_raise = settings.method == "matrix" and settings.score_threshold < 0
    if settings.keep_top_k <= 0 or decay_may_raise:
        return 0
    return min(max(_SHORTEST_SHORTLIST, 10 * settings.keep_top_k), 2**31 - 1)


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
