"""From each kind of source, through the model and the tracker, to records that can be written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from threading import Event

from deployrt.cuda.driver import Driver
from deployrt.errors import InputError
from deployrt.jobs.decoders import image_items
from deployrt.jobs.head_start import Groups
from deployrt.jobs.plan import Plan
from deployrt.jobs.tracks import prepared_on_a_pool
from deployrt.media.cameras import rounds
from deployrt.media.items import Item, failed_item
from deployrt.media.video import VideoReader
from deployrt.vision.flow import Wishes
from deployrt.vision.record import Record
from deployrt.vision.runner import Runner

_FRAMES_TOGETHER = 8  # Or the threads of several videos would wake one another for each frame.


class Stages:
    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        prepare: Callable[[Record], object],
        has_guests: bool,
        gpu: Driver | None,
    ) -> None:
        """``has_guests`` says that a program has sinks of its own. A ``gpu`` decodes the files."""
        self._plan, self._runner, self._gpu = plan, runner, gpu
        # Text alone needs the GIL throughout, so a pool would only add two handovers.
        self._draws = plan.outputs.needs_pixels
        self._prepare = prepare if self._draws or has_guests else None

    def images(self, paths: Sequence[Path], is_batched: bool) -> Groups:
        with closing(image_items(paths, self._gpu, is_batched)) as items:
            yield from self._unordered(items)

    def video(self, path: Path, at_once: int) -> tuple[int | None, Groups]:
        """The video's stated length, and its records."""
        try:
            video = VideoReader(path, at_once, self._plan.sampling, self._gpu)
        except InputError as error:
            failure = [Record(failed_item(str(path), error), error=error)]
            return None, (group for group in [failure])

        def read() -> Groups:
            with closing(video), closing(video.items()) as items:
                yield []
                if self._plan.tracking:
                    frames = self._in_order(self._bare(items))
                else:
                    is_crowded = at_once > 1 and not self._draws
                    frames = self._unordered(items, _FRAMES_TOGETHER if is_crowded else 1)
                with closing(frames) as groups:
                    for group in groups:
                        for place, record in enumerate(group, 1):
                            if record.error:  # The frames after it would fail alike.
                                yield group[:place]
                                return
                        yield group

        next(groups := read())  # From here on, closing it closes the video.
        return video.length, groups

    def cameras(self, stop: Event) -> Groups:
        """A round is written before the next is taken, since a frame that waits grows old."""

        def read() -> Groups:
            with closing(rounds(self._plan.cameras, self._plan.sampling, stop)) as newest:
                for items in newest:
                    with closing(self._bare(items)) as groups:
                        yield from map(_with_camera_facts, groups)

        return self._in_order(read())

    def _unordered(self, items: Iterable[Item], together: int = 1) -> Groups:
        wishes = Wishes(self._draws, self._prepare, together)
        return self._runner.groups(items, self._plan.settings, wishes)

    def _bare(self, frames: Iterable[Item]) -> Groups:
        settings = (self._plan.tracking or self._plan).settings
        return self._runner.groups(frames, settings, Wishes(self._draws))

    def _in_order(self, groups: Groups) -> Groups:
        if tracking := self._plan.tracking:
            groups = tracking.follow(groups, self._plan.selection, self._draws)
        return prepared_on_a_pool(groups, self._prepare) if self._prepare else groups


def _with_camera_facts(group: list[Record]) -> list[Record]:
    for record in group:
        if live := record.item.live:
            time = datetime.fromtimestamp(live.time).astimezone().isoformat("T", "milliseconds")
            record.extras |= live._asdict() | {"time": time}
    return group
