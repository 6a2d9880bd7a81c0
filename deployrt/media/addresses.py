"""What names a camera, and how to speak of one without its password."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from deployrt.errors import InputError

_STREAM = re.compile(r"(?i)(rtsps?|https?)://")
_QUOTED = re.compile(r"(?i)\b(rtsps?|https?):/\S*[^\s.,:'\"]")
_PLACE = re.compile(r"(?s)(.*@)?(\[[^]@]+\]|[^\s:/?#@]+)(:[0-9]{0,5})?([/?#]|$)")
_WEBCAM = re.compile(r"[0-9]{1,3}")
_DEVICE = re.compile(r"/dev/video([0-9]+)")
_LOGIN = re.compile(r"(?s)^\s*(\w{2,}:/+|(?=[\w.-]{2,}:)).*@")
# Some recorders take these in the path. In a query, any value but a channel's number may be a key.
_NAMED_SECRET = re.compile(r"(?i)((?:pass|pwd|pw|token|key|secret|auth)[a-z]*=)[^&]*")
_QUERY_VALUE = re.compile(r"(^|&)(\w+=)?(?![0-9]{1,2}(?:&|$))(?(2)|(?!\w+=))[^&]+")


@dataclass(frozen=True)
class Camera:
    name: str  # Safe to show and to store.
    address: str | int = field(repr=False)  # A stream's, or a webcam's index.


def is_camera(word: Any) -> bool:
    """A number is a webcam, unless a file has that name."""
    if not isinstance(word, str):
        return isinstance(word, int) and not isinstance(word, bool)
    is_index = _WEBCAM.fullmatch(word) and not os.path.lexists(word)
    return bool(is_index or _STREAM.match(word) or _DEVICE.fullmatch(word))


def cameras_named(words: Iterable[Any]) -> list[Camera]:
    """The cameras among ``words``, each once and under a name of its own."""
    cameras: dict[str, Camera] = {}
    for camera in dict.fromkeys(map(_camera, filter(is_camera, words))):
        names = (camera.name + f" ({number})" * (number > 1) for number in count(1))
        name = next(name for name in names if name not in cameras)
        cameras[name] = replace(camera, name=name)
    return list(cameras.values())


def without_password(word: str) -> str:
    """An address less its login and keys, even if it is misspelt. A path stays as it is."""
    bare = _LOGIN.sub(r"\1", word)
    if bare == word and ":/" not in word:
        return word
    place, mark, query = _NAMED_SECRET.sub(r"\1***", bare).partition("?")
    return place + mark + _QUERY_VALUE.sub(r"\1\2***", query)


def without_passwords(text: str) -> str:
    """A message that may quote addresses."""
    return _QUOTED.sub(lambda address: without_password(address[0]), text)


def file_stem(name: str) -> str:
    """A camera's name as part of a file's."""
    return "_".join(re.findall(r"[^\W_]+(?:[.-][^\W_]+)*", name.split("://")[-1]))[-100:]


def _camera(word: str | int) -> Camera:
    if isinstance(word, int) or not (scheme := _STREAM.match(word)):
        index = int(str(word).removeprefix("/dev/video"))
        if not 0 <= index < 100:  # OpenCV would take the hundreds for a choice of driver.
            raise InputError(f"A webcam's index is from 0 to 99, and no file is named {word}")
        return Camera(f"webcam {index}", index)
    rest = word[scheme.end() :].strip()
    if re.search(r"(?s)[/?#].*@", rest):  # Nobody can tell where the password ends.
        raise InputError(
            f"An {scheme[1].lower()} address has an @ after a /, ? or #. In a password, write "
            "these as %2F, %3F and %23. After the host, write @ as %40."
        )
    if not _PLACE.match(rest):  # Perhaps a shell has cut it off within the password.
        raise InputError(
            f"An address must be {scheme[1].lower()}://[USER:PASSWORD@]HOST[:PORT]/PATH. "
            "In a shell, put it in single quotes."
        )
    address = scheme[0].lower() + rest
    return Camera(without_password(address), address)
