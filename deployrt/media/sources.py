"""What ``Model.stream`` reads: images, videos, folders, patterns and cameras."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from io import IOBase
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from deployrt.errors import InputError
from deployrt.media.addresses import cameras_named, is_camera, without_password
from deployrt.media.cameras import rounds
from deployrt.media.files import VIDEO_SUFFIXES, find_sources, names_several
from deployrt.media.items import Item, failed_item, image_item
from deployrt.media.sampling import Sampling
from deployrt.media.video import VideoReader


class Sources:
    """Files run in the order given, and then all cameras at once.

    Of a video or camera, every ``stride``-th frame runs, from ``start`` until before ``end``.
    ``on_error`` gets the error of each item that cannot be read, and the rest go on. Without it,
    the error is raised. ``keep_images`` leaves each frame's pixels in its result's ``image``.
    """

    def __init__(
        self,
        *sources: Any,
        stride: int = 1,
        start: float | str | None = None,
        end: float | str | None = None,
        on_error: Callable[[InputError], object] | None = None,
        keep_images: bool = True,
    ) -> None:
        self.on_error, self.keep_images = on_error, keep_images
        self._sampling = Sampling.of(stride, start, end)
        lists = (one if isinstance(one, list | tuple | set) else [one] for one in sources)
        given = [one for several in lists for one in several]
        self._cameras = cameras_named(given)
        self._others = [one for one in given if not is_camera(one)]

    def runs(self) -> Generator[Iterable[Item], None, None]:
        """Stretches of items. Each is valid until the next is asked for."""
        for is_video, parts in groupby(_parts(self._others), lambda part: isinstance(part, Path)):
            if is_video:
                for path in parts:
                    yield from self._video(path)
            else:
                yield parts
        yield from rounds(self._cameras, self._sampling)

    def _video(self, path: Path) -> Iterator[Iterable[Item]]:
        try:
            video = VideoReader(path, 1, self._sampling)
        except InputError as error:
            yield [failed_item(str(path), error)]
            return
        with closing(video), closing(video.items()) as items:
            yield items


def _parts(sources: Iterable[Any]) -> Iterator[Any]:
    """An item for each image and problem, and a path for each video."""
    for given in sources:
        if isinstance(given, Iterator) and not isinstance(given, IOBase):
            # It is read ahead, and may fill one buffer again and again.
            yield from _parts(one.copy() if isinstance(one, np.ndarray) else one for one in given)
        elif is_camera(given):
            yield failed_item("", InputError("Give cameras in a list, not through an iterator"))
        elif isinstance(given, str | os.PathLike):
            yield from _files(os.fsdecode(given))
        else:
            yield Item("", partial(_itself, given))


def _files(word: str) -> Iterator[Item | Path]:
    names = [word]
    if names_several(word) or without_password(word) != word:
        found, problems = find_sources(names)
        yield from (failed_item("", problem) for problem in problems)
        names = [str(source.path) for source in found]
    for name in names:
        is_video = os.path.splitext(name)[1].lower() in VIDEO_SUFFIXES
        yield Path(name) if is_video else image_item(name)


def _itself(image: Any) -> Any:
    return image
