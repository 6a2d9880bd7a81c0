"""A lane's steps as separate tasks, for timing."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from deployrt.vision.pipeline.base import Stages
from deployrt.vision.pipeline.lane import Lane
from deployrt.vision.pipeline.picture import Picture


@contextmanager
def lane_stages(
    lane: Lane, batch: Sequence[Picture], settings: Hashable, last_stage: str, repeat: int
) -> Iterator[Stages]:
    """The lane must just have run ``batch``, so that its buffers hold it."""

    def awaited(enqueue: Callable[[], None]) -> Callable[[], None]:
        def task() -> None:
            for _ in range(repeat):
                enqueue()
            lane.stream.synchronize()

        return task

    def recorded(enqueue: Callable[[], None], capturable: bool = True) -> Callable[[], None]:
        graph = lane.stream.capture(enqueue) if capturable else None
        if graph is not None:
            owned.callback(graph.close)
        return awaited(graph.launch if graph else enqueue)

    def decode() -> None:
        queued_part()
        lane.decoding.collect(batch[:1], settings)

    with ExitStack() as owned:
        queued_part = recorded(lane.enqueue_decoding)
        yield {
            "upload": awaited(lambda: lane.upload(batch, settings, True)),
            "preprocess": recorded(lane.enqueue_preprocess),
            "network": recorded(lane.binding.enqueue, lane.binding.capturable),
            last_stage: decode,
        }
