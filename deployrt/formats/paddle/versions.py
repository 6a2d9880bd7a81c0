"""Saying so when a program is newer than the Paddle that is installed."""

from __future__ import annotations

import re
from contextlib import suppress
from importlib import metadata

from deployrt.formats.paddle.program import Program

# The release that introduced each version of the JSON format.
_RELEASES = {1: (3, 0), 2: (3, 1), 3: (3, 2), 4: (3, 3)}


def version_gap(program: Program) -> str:
    """A sentence that names both versions, or nothing if the installed Paddle is new enough."""
    version, installed = program.format_version, _installed_paddle()
    if not version or not installed:
        return ""
    release = _RELEASES.get(version, max(_RELEASES.values()))
    has = tuple(map(int, re.findall(r"\d+", installed)[:2]))
    if has > release or (has == release and version in _RELEASES):
        return ""
    writer = "Paddle" if version in _RELEASES else "a Paddle later than"
    return (
        f"The model was exported by {writer} {release[0]}.{release[1]} (format version {version}), "
        f"and Paddle {installed} is installed. Export it again with Paddle {installed}."
    )


def _installed_paddle() -> str | None:
    for name in ("paddlepaddle", "paddlepaddle-gpu"):
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(name)
    return None
