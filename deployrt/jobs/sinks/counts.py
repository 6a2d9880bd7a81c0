"""Counts in words: a line for each image and each video, and a total over the images."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from deployrt.jobs.resume import Recalled
from deployrt.jobs.sinks import Gathering
from deployrt.results.base import Summary
from deployrt.vision.record import Record


class CountsSink(Gathering):
    def __init__(self, say: Callable[..., object], in_full: bool, wanted: Sequence[str]) -> None:
        """``say`` takes lines. ``in_full`` lists each finding. Totals name the ``wanted`` classes
        even at zero."""
        self._say_all, self._in_full, self._none = say, in_full, dict.fromkeys(wanted, 0)
        self._lines: list[str] = []
        self._say = self._lines.append
        self._video: str | None = None  # None while the images are counted.
        self._pictures, self._sum, self._most = 0, Counter[str](), Counter[str]()

    def prepare(self, record: Record) -> Summary | None:
        if record.error:
            return None
        summary = record.result.summary()
        return summary if self._in_full else Summary(summary.counts, ())

    def write(self, record: Record, summary: Summary | None) -> None:
        if summary is None:  # The log has it.
            return
        video = None if record.item.frame is None else record.item.source
        if video != self._video:
            self._sum_up()
            self._video = video
        self._pictures += 1
        self._sum.update(summary.counts)
        if video:
            self._most |= summary.counts
        elif not isinstance(record.result, Recalled):
            self._say(f"{record.item.source}: {_listed(summary.counts)}")
            for line in summary.lines:
                self._say(f"  {line}")

    def flush(self) -> None:
        lines = self._lines.copy()
        self._lines.clear()
        if lines:
            self._say_all(*lines)

    def close(self, complete: bool) -> None:
        self._sum_up()
        self.flush()

    def _sum_up(self) -> None:
        count, total, most = self._pictures, self._sum, self._most
        self._pictures, self._sum, self._most = 0, Counter(), Counter()
        total.update(self._none)
        if self._video and count:
            self._say(f"{self._video}: {count} frames{'' if total else ', nothing found'}")
            # Without tracking, a sum over frames would count one person many times.
            for name, number in total.most_common():
                mean = number / count
                self._say(f"  {name}: at most {most[name]} in a frame, {mean:.2f} on average")
        elif count > 1:
            self._say(f"Total in {count} images: {_listed(total)}")


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{number} {name}" for name, number in counts.most_common()) or "nothing found"
