"""Driving the kernels of nms.cu."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.driver import Driver, Grid, Stream
from deployrt.cuda.kernels import load_kernels
from deployrt.ops.nms.candidates import (
    CandidateLayout,
    Rows,
    nan_scores_error,
    view_anchors,
    view_candidates,
)
from deployrt.ops.nms.mapping import BoxMapping
from deployrt.ops.nms.settings import NmsSettings
from deployrt.tensors import Shape

SOURCE = Path(__file__).with_name("nms.cu")
_JOB = struct.Struct("<12Q 22i 6f")
_MAPPING = struct.Struct("<4f 2i")
_METHODS = ("hard", "matrix", "none", "rotated")
_COMPARING_ALL = {"matrix": ("find_worst_ious", "decay"), "rotated": ("suppress_rotated",)}
_HEADER_WORDS, _ROW_WORDS = 4, 6  # On the device, a row has its anchor too.
_BINS = 1024
_TALLY_WORDS = 2 * _BINS + 3
_ROWS_ON_HOST = 1024  # The last kernel writes up to this many to host memory. More are downloaded.
_SHORTEST_SHORTLIST = 1000


class Extras(NamedTuple):
    """The values that follow each anchor's scores, for a head whose rows other kernels read."""

    values: int
    # With a "label", each anchor has one score, and its label comes back as a float's bits.
    first: Literal["angle", "label", ""] = ""


class KeptOnDevice(NamedTuple):
    """Where other kernels find the kept rows, and the values of their anchors."""

    rows: int  # For each image: a header of the count, then corners, scores, labels and anchors.
    words: int  # For each image.
    batch: int
    boxes: int
    extras: int  # Past any label. 0 if there are none.
    strides: Sequence[int]  # Of both, between images, anchors and values.


def fixed_settings(settings: NmsSettings) -> tuple[str, int, bool, bool]:
    """The settings that decide the buffers and the launches."""
    return settings.method, settings.keep_top_k, settings.multi_label, settings.agnostic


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
        extras: Extras | None = None,
    ) -> None:
        self._stream, self._followed = stream, extras is not None
        self.ran_again = False  # Whether the last ``collect`` had to repeat the kernels.
        extra_count, first_extra = extras or Extras(0)
        self._labelled = first_extra == "label"
        is_rotated = first_extra == "angle" and settings.method == "hard"
        self._method = "rotated" if is_rotated else settings.method
        kernels = load_kernels(driver, cache, SOURCE, HALF=dtype == np.float16)
        self._batch = outputs[0][1][0]
        self.block_size = 2 * _JOB.size + _MAPPING.size * self._batch
        self._heads, self._layout, (self._classes, anchors) = _locate(
            layout, outputs, dtype, extra_count
        )
        self._anchors = anchors
        self._launches = [
            (kernels[name], grid, (threads, 1, 1))
            for name, grid, threads in self._plan_launches(settings)
        ]

        entrants = self._classes * anchors
        rows = entrants if settings.keep_top_k < 0 else min(settings.keep_top_k, entrants)
        on_device = self._followed or rows > _ROWS_ON_HOST
        self._device_words = _words(rows, _ROW_WORDS + 1) if on_device else 0
        result_words = _words(min(rows, _ROWS_ON_HOST), _ROW_WORDS)
        counts = [4 * _TALLY_WORDS, 4 * self._classes]
        worst_ious = 4 * entrants * (settings.method == "matrix")
        lists = [8 * entrants, 8 * entrants, worst_ious, 4 * self._device_words]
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
        boxes, *_, extra_values = self._heads
        strides = self._layout[1:4]
        extra_values += self._labelled * strides[2] * dtype.itemsize
        self.kept = KeptOnDevice(
            self._scratch[-1], self._device_words, self._batch, boxes, extra_values, strides
        )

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
                self._device_words,
                len(self._results[0]),
                *self._layout,
                self._followed,
                self._labelled,
                shortlist,
                _METHODS.index(self._method),
                settings.nms_top_k,
                settings.keep_top_k,
                settings.background_label,
                settings.multi_label,
                settings.group_by_class,
                settings.gaussian,
                settings.agnostic,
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
        self.ran_again = False
        return [self._rows(image) for image in range(count)]

    def _rows(self, image: int) -> Rows:
        words = self._results[image]
        count, saw_nan, shortlist_ran_out, _ = words[:_HEADER_WORDS].tolist()
        if saw_nan:
            raise nan_scores_error()
        if shortlist_ran_out:
            self.ran_again = True
            self.enqueue(self._whole_job)
            self._stream.synchronize()
            count = int(words[0])
        end = _HEADER_WORDS + _ROW_WORDS * count
        if end <= len(words):
            words = words[_HEADER_WORDS:end].copy()
        else:
            words = np.empty(_ROW_WORDS * count, np.int32)
            start = self._device_words * image + _HEADER_WORDS
            self._stream.download(words, self.kept.rows + 4 * start)
            self._stream.synchronize()
        floats = words.view(np.float32)
        return (
            floats[: 4 * count].reshape(count, 4),
            floats[4 * count : 5 * count],
            words[5 * count :],
        )

    def _plan_launches(self, settings: NmsSettings) -> Iterator[tuple[str, Grid, int]]:
        classes, anchors, batch = self._classes, self._anchors, self._batch
        multi_label, lists = settings.multi_label, 1 if settings.agnostic else classes
        classes_lie_together = self._layout[-1] == 1 and not self._heads[2]
        if multi_label and classes_lie_together and lists == classes:
            yield "list_by_class", (classes, 1, batch), _BINS
        else:
            shares = -(-classes // 16) if multi_label else 1
            yield "list_by_anchor", (-(-anchors // 64), shares, batch), 64
        yield "suppress", (lists, 1, batch), _BINS
        for name in _COMPARING_ALL.get(self._method, ()):
            yield name, (min(-(-anchors // 32), 64), lists, batch), 256
        yield "finish", (1, 1, batch), _BINS


def _words(rows: int, each: int) -> int:
    """Room for a header and the rows, so that every image's corners lie 16 bytes apart."""
    return _HEADER_WORDS + -(-rows * each // 4) * 4


def _shortlist(settings: NmsSettings) -> int:
    """How many of the best candidates are usually enough, or 0 if all must compete."""
    decay_may_raise = settings.method == "matrix" and settings.score_threshold < 0
    if settings.keep_top_k <= 0 or decay_may_raise:
        return 0
    return min(max(_SHORTEST_SHORTLIST, 10 * settings.keep_top_k), 2**31 - 1)


def _locate(
    layout: CandidateLayout, outputs: Sequence[tuple[int, Shape]], dtype: np.dtype, extras: int
) -> tuple[list[int], list[int], Shape]:
    """The device addresses and strides of the views that the CPU kernels get."""
    stand_ins = [np.empty((2, *shape[1:]), dtype) for _, shape in outputs]  # Never touched.
    first, second = (view_candidates(layout, stand_ins, image, extras) for image in (0, 1))
    extra_values = view_anchors(layout, stand_ins[0], 0)[:, -extras:] if extras else None

    def address(view: np.ndarray | None) -> int:
        for stand_in, (pointer, _) in zip(stand_ins, outputs, strict=True):
            if view is not None and view.base is stand_in:
                return int(pointer + view.ctypes.data - stand_in.ctypes.data)
        return 0

    def strides(view: np.ndarray, next_image: np.ndarray) -> list[int]:
        steps = (next_image.ctypes.data - view.ctypes.data, *view.strides)
        return [step // dtype.itemsize for step in steps]

    return (
        [address(view) for view in (first.boxes, first.scores, first.objectness, extra_values)],
        [first.centred, *strides(first.boxes, second.boxes), *strides(first.scores, second.scores)],
        first.scores.shape,
    )
