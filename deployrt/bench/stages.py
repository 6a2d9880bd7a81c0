"""A frame's stages as separate tasks. The "network" stage is the floor for the whole frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from deployrt.bench.clock import Task
from deployrt.cuda.driver import Stream
from deployrt.vision.detection.model import Detector
from deployrt.vision.pipeline.device import DevicePipeline
from deployrt.vision.pipeline.host import HostPipeline


@contextmanager
def stages(model: Detector, image: np.ndarray, repeat: int = 1) -> Iterator[dict[str, Task]]:
    """Each task waits for its work. On the GPU it first queues it ``repeat`` times."""
    pipeline = model._pipeline
    batch = pipeline.filled([pipeline.accept(image)])
    with pipeline.network.guard, ExitStack() as owned:
        if isinstance(pipeline, HostPipeline):
            feeds = {name: array.copy("K") for name, array in pipeline.preprocess(batch).items()}
            outputs = {name: array.copy() for name, array in pipeline.network.run(feeds).items()}
            yield {
                "preprocess": lambda: pipeline.preprocess(batch),
                "network": lambda: pipeline.network.run(feeds),
                "nms": lambda: pipeline.postprocess(batch[:1], outputs, model.nms),
            }
            return
        assert isinstance(pipeline, DevicePipeline)
        owned.enter_context(pipeline.driver)
        pipeline.run(batch, model.nms)
        lane = pipeline.lanes.idle.pop()  # The one that just ran, so its buffers hold this image.
        owned.callback(pipeline.lanes.idle.append, lane)

        def recorded(enqueue: Callable[[], None], capturable: bool = True) -> Task:
            graph = lane.stream.capture(enqueue) if capturable else None
            if graph is not None:
                owned.callback(graph.close)
            return awaited(lane.stream, graph.launch if graph else enqueue, repeat)

        def nms() -> None:
            kernels()
            lane.collect(1)  # It runs them again if the shortlist was too short.

        kernels = recorded(lane.enqueue_nms)
        yield {
            "upload": awaited(lane.stream, lambda: lane.upload(batch, model.nms, True), repeat),
            "preprocess": recorded(lane.enqueue_preprocess),
            "network": recorded(lane.binding.enqueue, lane.binding.capturable),
            "nms": nms,
        }


def awaited(stream: Stream, enqueue: Callable[[], None], repeat: int = 1) -> Task:
    def task() -> None:
        for _ in range(repeat):
            enqueue()
        stream.synchronize()

    return task
