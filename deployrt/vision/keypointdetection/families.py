"""The families for keypoints."""

from deployrt.vision.family import Family

FAMILIES: tuple[Family, ...] = ()
