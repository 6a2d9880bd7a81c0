"""``Model.stream`` over files, folders and cameras."""

from __future__ import annotations

import atexit
import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

from deployrt.errors import InputError
from deployrt.media.addresses import is_camera
from deployrt.media.sources import Sources
from deployrt.results.base import R
from deployrt.vision.flow import Wishes
from deployrt.vision.model import Model
from deployrt.vision.runner import Runner

_unfinished: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()


def sourced(result: R, image: Any) -> R:
    """The result, which names the image if that is a file."""
    if isinstance(image, str | os.PathLike):
        result.source = os.fsdecode(image)
    return result


def each_sourced(results: list[R], images: Iterable[Any]) -> list[R]:
    """An iterator of images is spent by now, so its results name no file."""
    return list(map(sourced, results, images)) if isinstance(images, list | tuple) else results


def stream_results(
    model: Model[R],
    frames: Any,
    settings: Hashable,
    run: Callable[[Iterable[Any]], Iterator[R]],
    check: Callable[[Iterable[Any]], None],
) -> Iterator[R]:
    """``run`` is the model's way with images on the caller's thread, and ``check`` refuses one."""
    given = frames if isinstance(frames, list | tuple) else [frames]
    if any(isinstance(one, str | os.PathLike) or is_camera(one) for one in given):
        frames = Sources(*given)
    if not isinstance(frames, Sources):
        check(frames)
        return _of_images(frames, run)
    check(())
    _unfinished.add(results := _of_sources(model, frames, settings))
    return results


def _of_images(images: Iterable[Any], run: Callable[[Iterable[Any]], Iterator[R]]) -> Iterator[R]:
    paths: deque[Any] = deque()

    def noted(image: Any) -> Any:
        paths.append(image if isinstance(image, str | os.PathLike) else None)
        return image

    results = run(map(noted, images))
    try:
        for result in results:
            yield sourced(result, paths.popleft())
    finally:
        del results  # Before 3.12.4, Python 3.12 would keep it, and its lanes, after a close.


def _of_sources(model: Model[R], sources: Sources, settings: Hashable) -> Generator[R, None, None]:
    wishes = Wishes(keep_pixels=sources.keep_images)
    with Runner([model]) as runner, closing(sources.runs()) as runs:
        for items in runs:
            with closing(runner.map(items, settings, wishes)) as records:
                for record in records:
                    if record.error:
                        _report(record.error, sources)
                        continue
                    result, item = record.result, record.item
                    result.source = item.source or None
                    if item.frame is not None:
                        result.frame, result.seconds = item.frame, item.seconds
                        result.image = record.pixels
                    if item.live:
                        result.dropped = item.live.dropped
                    yield result


def _report(error: InputError, sources: Sources) -> None:
    if sources.on_error is None:
        raise error
    sources.on_error(error)


@atexit.register
def _end_unfinished() -> None:
    """While their threads can still be waited for."""
    for results in list(_unfinished):
        with suppress(ValueError):  # Another thread is running it.
            results.close()
