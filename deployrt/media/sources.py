"""What ``Model.stream`` reads: images, videos, folders, patterns and cameras."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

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
        lists = (one if isinstance(one, list | tuple) else [one] for one in sources)
        given = [one for several in lists for one in several]
        self._cameras = cameras_named(given)
        self._others = [one for one in given if not is_camera(one)]

    def runs(self) -> Generator[Iterable[Item], None, None]:
        """Stretches of items. Each is valid until the next is asked for."""
        for is_video, parts in groupby(self._parts(), lambda part: isinstance(part, Path)):
            if is_video:
                for path in parts:
                    yield from self._video(path)
            else:
                yield list(parts)
        yield from rounds(self._cameras, self._sampling)

    def _parts(self) -> Iterator[Any]:
        """An item for each image and problem, and a path for each video."""
        for given in self._others:
            if not isinstance(given, str | os.PathLike):
                yield Item("", partial(_itself, given))
                continue
            words = [os.fsdecode(given)]
            if names_several(words[0]) or without_password(words[0]) != words[0]:
                found, problems = find_sources(words)
                yield from (failed_item("", problem) for problem in problems)
                words = [str(source.path) for source in found]
            for word in words:
                is_video = os.path.splitext(word)[1].lower() in VIDEO_SUFFIXES
                yield Path(word) if is_video else image_item(word)

    def _video(self, path: Path) -> Iterator[Iterable[Item]]:
        try:
            video = VideoReader(path, 1, self._sampling)
        except InputError as error:
            yield [failed_item(str(path), error)]
            return
        with closing(video), closing(video.items()) as items:
            yield items


def _itself(image: Any) -> Any:
    return image
