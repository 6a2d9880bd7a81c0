"""Making lanes before they are needed. On TensorRT 8 each costs as long as hundreds of images."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from deployrt.cuda.driver import OutOfMemoryError
from deployrt.vision.pipeline.lane import Lane
from deployrt.vision.pipeline.lanes import BATCHES_IN_FLIGHT
from deployrt.vision.pipeline.picture import Picture

if TYPE_CHECKING:
    from deployrt.vision.pipeline.device import DevicePipeline

MOST_ROOM = 1 << 25  # The bytes that are set aside for a picture yet to come: enough for 4K.


def warm_lanes(
    pipeline: DevicePipeline[Any], sizes: Iterable[int], settings: Hashable, like: Picture | None
) -> None:
    """Make, run and record a lane of each size for each turn, unless the tensor's size varies."""
    pipeline.is_warm = True
    shapes = pipeline.network.request.shapes.get(pipeline.inputs.image.name)
    if shapes is None or not shapes.is_fixed:
        return
    blank, each = pipeline.blank(), 3 * math.prod(like.size) if like else 0
    # Whatever finds no memory now is made when it is needed, where a shortage is handled.
    with pipeline.network.guard, pipeline.driver, suppress(OutOfMemoryError):
        for size in sorted(set(sizes), reverse=True):  # The others can share the largest's scratch.
            with ExitStack() as out:
                for _ in range(BATCHES_IN_FLIGHT):
                    with roomy_lane(pipeline, size, blank, settings, each) as lane:
                        lane.prepare([blank], settings)
                    out.callback(pipeline.lanes.give_back, lane)


@contextmanager
def roomy_lane(
    pipeline: DevicePipeline[Any], size: int, picture: Picture, settings: Hashable, each: int
) -> Iterator[Lane]:
    """Takes out a lane with room for pictures of ``each`` bytes, and for any that fit the canvas.
    It stays out, unless the block fails."""
    lane = pipeline.lane_for(size, picture, settings)
    try:
        lane.make_room(max(min(each, MOST_ROOM), 3 * math.prod(picture.geometry.canvas)))
        yield lane
    except BaseException:
        pipeline.lanes.discard(lane)
        raise
