"""Counts in words: a line for each image, a total over them, and some for each video or camera."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from deployrt.jobs.resume import Recalled
from deployrt.jobs.sinks import Gathering
from deployrt.jobs.text import event_text
from deployrt.results.base import Summary
from deployrt.vision.record import Record


@dataclass
class _Sums:
    newest: Record
    pictures: int = 0
    total: Counter[str] = field(default_factory=Counter)
    most: Counter[str] = field(default_factory=Counter)


class CountsSink(Gathering):
    def __init__(
        self, say: Callable[..., object], in_full: bool, wanted: Sequence[str], countable: bool
    ) -> None:
        """``say`` takes lines. ``in_full`` lists each finding. Totals name the ``wanted`` classes
        even at zero. What is not ``countable``, as in a label map, is only present or absent."""
        self._countable = countable
        self._say_all, self._in_full, self._none = say, in_full, dict.fromkeys(wanted, 0)
        self._lines: list[str] = []
        self._say = self._lines.append
        self._open: dict[str | None, _Sums] = {}  # By video or camera. None is the images.

    def prepare(self, record: Record) -> Summary | None:
        if record.error:
            return None
        summary = record.result.summary()
        is_listed = self._in_full and record.item.frame is None
        return summary if is_listed else Summary(summary.counts, ())

    def write(self, record: Record, summary: Summary | None) -> None:
        if summary is None:  # The log has it.
            return
        item = record.item
        video = None if item.frame is None else item.source
        if (sums := self._open.get(video)) is None:
            if not (item.live and all(one.newest.item.live for one in self._open.values())):
                self._sum_up()  # Only cameras interleave.
            sums = self._open[video] = _Sums(record)
        sums.newest = record
        sums.pictures += 1
        sums.total.update(summary.counts)
        if video:
            sums.most |= summary.counts
        elif not isinstance(record.result, Recalled):
            words = _listed(summary.counts) if self._countable else _present(summary.counts)
            self._say(f"{item.source}: {words}")
            for line in summary.lines:
                self._say(f"  {line}")
        if item.live:  # Its totals may be days away.
            for event in record.extras.get("events", ()):
                who = f"{_named(event['class'])} #{event['track_id']}"
                self._say(f"{item.source} at {item.seconds:.1f} s: {who}, {event_text(event)}")

    def flush(self) -> None:
        lines = self._lines.copy()
        self._lines.clear()
        if lines:
            self._say_all(*lines)

    def close(self, complete: bool) -> None:
        self._sum_up()
        self.flush()

    def _sum_up(self) -> None:
        finished, self._open = self._open, {}
        for video, sums in finished.items():
            sums.total.update(self._none)
            if video:
                self._lines += _about_frames(video, sums, self._countable)
            elif sums.pictures > 1:
                words = _listed(sums.total) if self._countable else _present(sums.total, " in {}")
                self._say(f"Total in {sums.pictures} images: {words}")


def _about_frames(source: str, sums: _Sums, countable: bool) -> Iterator[str]:
    live, extras = sums.newest.item.live, sums.newest.extras
    sums.total.update(dict.fromkeys(extras.get("distinct", ()), 0))  # Weak boxes may name a track.
    losses = f", {live.dropped} dropped, {live.reconnects} reconnects" if live else ""
    yield f"{source}: {sums.pictures} frames{losses}{'' if sums.total else ', nothing found'}"
    # Without tracking, a sum over frames would count one person many times.
    for name, number in sums.total.most_common():
        tracks = f"{extras['distinct'].get(name, 0)} distinct, " if "distinct" in extras else ""
        most, mean = sums.most[name], number / sums.pictures
        words = f"{tracks}at most {most} in a frame, {mean:.2f} on average"
        yield f"  {_named(name)}: {words if countable else f'in {number} of them'}"
    for gate, key in (("line", "crossings"), ("zone", "zones")):
        for place, counts in enumerate(extras.get(key, ())):
            classes = extras[f"{key}_by_class"][place].items()
            parts = "; ".join(f"{_named(name)}: {_in_words(one)}" for name, one in classes)
            yield f"  {gate} {place + 1}: {_in_words(counts)}{f' ({parts})' if parts else ''}"


def _in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number} {word}" for word, number in counts.items())


def _named(name: str) -> str:
    return f"class {name}" if name.isdecimal() else name


def _present(counts: Counter[str], how_often: str = "") -> str:
    parts = (_named(name) + how_often.format(n) for name, n in counts.most_common())
    return ", ".join(parts) or "nothing found"


def _listed(counts: Counter[str]) -> str:
    parts = (f"{n} {'of class ' * name.isdecimal()}{name}" for name, n in counts.most_common())
    return ", ".join(parts) or "nothing found"
