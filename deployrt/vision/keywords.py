"""The keywords that many families take, checked against the network."""

from __future__ import annotations

from deployrt.configs.labels import COCO_CATEGORIES, COCO_LABELS, Labels, given_labels
from deployrt.errors import ModelError, OptionError
from deployrt.log import warn_once
from deployrt.ops.image import values
from deployrt.ops.image.plan import Size
from deployrt.vision.clues import Clues


def input_size(clues: Clues, given: object, usual: Size | None = None) -> Size:
    """The network's own height and width; or else ``size=``; or else ``usual``."""
    shape = next(one.shape for one in clues.inputs if len(one.shape) == 4)
    height, width = shape[1:3] if has_channels_last(shape) else shape[2:]
    asked = None if given is None else values.size("size", given)
    if min(height, width) > 0:
        if asked not in (None, (height, width)):
            raise OptionError(f"{clues.name} was exported for the size {[height, width]} only")
        return height, width
    if size := asked or usual:
        return size
    raise ModelError(f"{clues.name} takes any size, and does not record its own. Pass size=.")


def has_channels_last(shape: tuple[int, ...]) -> bool:
    return shape[3] == 3 != shape[1]


def class_names(
    clues: Clues, given: Labels | None, classes: int, recorded: tuple[str, ...] = ()
) -> tuple[str, ...]:
    """A detector's names: ``labels=``, its own, or COCO's. ``classes`` is -1 if unknown."""
    names = recorded if given is None else given_labels(given)
    if names and classes not in (len(names), -1):
        origin = "its own list" if given is None else "labels="
        raise ModelError(f"{clues.name} has {classes} classes, but {origin} names {len(names)}")
    for coco in (COCO_LABELS, COCO_CATEGORIES):
        if not names and classes == len(coco):
            warn_once(
                f"{clues.name} has {classes} unnamed classes: assuming COCO's. "
                "Pass labels= to name them."
            )
            return coco
    return names
