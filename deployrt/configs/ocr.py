"""What comes with a PP-OCR model: PaddleX's inference.yml, and the recogniser's dictionary."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from deployrt.configs.textfiles import read_text, read_yaml, typed
from deployrt.errors import ModelError

_MOST_FILES = 50  # That are tried in one folder.
_LONGEST_ENTRY = 12  # Some dictionaries have tokens, such as <unk>. Prose has longer lines.


class OcrConfig(NamedTuple):
    path: Path
    steps: dict[str, dict[str, Any]]  # The settings of each preprocessing step, by its name.
    after: dict[str, Any]  # The settings of the postprocessing, and its "name".
    characters: tuple[str, ...]


def read_ocr_config(path: Path) -> OcrConfig | None:
    """None for the configuration of another kind of model."""
    document = read_yaml(path)
    before, after = (_mapping(_mapping(document).get(key)) for key in ("PreProcess", "PostProcess"))
    if not str(after.get("name")).endswith(("PostProcess", "LabelDecode")):
        return None
    characters = after.pop("character_dict", None) or []
    if not isinstance(characters, list) or not all(isinstance(one, str) for one in characters):
        raise ModelError(f"{path}: character_dict must be a list of characters")
    entries = before.get("transform_ops")
    steps = {
        name: _mapping(typed(settings))
        for entry in (entries if isinstance(entries, list) else ())
        for name, settings in _mapping(entry).items()
    }
    return OcrConfig(path, steps, typed(after), tuple(characters))


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def split_dictionary(text: str, count: int | None) -> tuple[str, ...]:
    """An entry a line. White space may be an entry, and so may an empty line, where the
    ``count`` that the model needs says so."""
    lines = re.split(r"\r*\n|\r", text)
    if not lines[-1]:
        lines.pop()
    entries = [line.strip() or line[:1] for line in lines]
    return tuple(entries if count in (None, len(entries)) else filter(None, entries))


def read_dictionary(path: str | os.PathLike[str], count: int | None = None) -> tuple[str, ...]:
    return split_dictionary(read_text(path), count)


def find_dictionary(folder: Path, count: int) -> tuple[tuple[str, ...] | None, list[str]]:
    """The text file of ``count`` entries in the folder or else the one above, and what is wrong
    with the others."""
    misfits = []
    for place in (folder, folder.parent):
        fitting: dict[tuple[str, ...], Path] = {}
        files = []
        with suppress(OSError):
            files = sorted(path for path in place.glob("[!.]*.[tT][xX][tT]") if path.is_file())
        for path in files[:_MOST_FILES]:
            try:
                entries = read_dictionary(path, count)
            except ModelError as error:
                misfits.append(str(error).rstrip("."))
                continue
            if max(map(len, entries)) > _LONGEST_ENTRY:
                misfits.append(f"{path} does not have a character a line")
            elif len(entries) != count:
                misfits.append(f"{path} has {len(entries):,}")
            else:
                fitting.setdefault(entries, path)
        if len(fitting) > 1:
            names = " and ".join(map(str, fitting.values()))
            raise ModelError(f"Each of {names} fits the recogniser. Pass one as label_path=.")
        if fitting:
            return next(iter(fitting)), []
    return None, misfits
