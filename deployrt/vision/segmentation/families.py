"""The families for label maps."""

from deployrt.vision.family import Family

FAMILIES: tuple[Family, ...] = ()
