"""The families for text."""

from deployrt.vision.family import Family

FAMILIES: tuple[Family, ...] = ()
