"""The flag that changes how large a picture may be."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from deployrt.media.pixel_limit import MAX_PIXELS, VARIABLE, as_limit


def add_pixel_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-pixels", metavar="N", help=f"the most pixels in an image. Default: {MAX_PIXELS:,}"
    )


@contextmanager
def pixel_limit_from(args: argparse.Namespace) -> Iterator[None]:
    """It goes into the environment, where the workers of a local Ray find it too."""
    given, before = getattr(args, "max_pixels", None), os.environ.get(VARIABLE)
    if given is not None:
        os.environ[VARIABLE] = str(as_limit(given, "--max-pixels"))
    elif before:
        as_limit(before, VARIABLE)  # Before a backend takes minutes to start.
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(VARIABLE, None)
        else:
            os.environ[VARIABLE] = before
