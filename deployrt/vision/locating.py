"""From a path, an archive or a name to the model's files on this machine."""

from __future__ import annotations

import os
from difflib import get_close_matches
from pathlib import Path

from deployrt.errors import ModelError
from deployrt.formats.detr.download import fetch_checkpoint
from deployrt.hub.names import NAMED_MODELS, find_named_model, suggest_names
from deployrt.option import RuntimeOption

PathOrName = str | os.PathLike[str]

# Without it, "owner/name" could as well be a mistyped "models/picodet".
HUB_PREFIX = "hf://"


def implied_keywords(path_or_name: PathOrName) -> dict[str, str]:
    """What a named model's files leave open, and its name settles."""
    is_name = isinstance(path_or_name, str) and not os.path.exists(path_or_name)
    named = find_named_model(os.fspath(path_or_name)) if is_name else None
    return dict(named.keywords) if named else {}


def local_path(path_or_name: PathOrName, option: RuntimeOption | None) -> Path:
    """Download and unpack as needed."""
    path = Path(os.path.expanduser(path_or_name))
    if os.path.exists(path):
        return _unpacked(path, option)
    if isinstance(path_or_name, str):
        if path_or_name.startswith(HUB_PREFIX):
            return fetch_checkpoint(path_or_name.removeprefix(HUB_PREFIX))
        if named := find_named_model(path_or_name):
            from deployrt.hub.models import download_model, models_folder

            home = None if named.format == "safetensors" else models_folder(option)
            return _unpacked(Path(download_model(named.name, home)), option)
    raise ModelError(_not_found(os.fspath(path_or_name), path))


def _unpacked(path: Path, option: RuntimeOption | None) -> Path:
    from deployrt.hub.archive import innermost, is_archive_name

    if path.is_dir():
        path = innermost(path)
        entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
        path = entries[0] if len(entries) == 1 and is_archive_name(entries[0].name) else path
    if path.is_file() and is_archive_name(path.name):
        from deployrt.hub.models import models_folder, unpack_model

        limit = option.cache_limit if option else None
        return innermost(unpack_model(path, models_folder(option), limit))
    return path


def _not_found(given: str, path: Path) -> str:
    if "://" in given:
        return f"{given} is an address. Fetch it with deployrt.download, and load the file."
    names = [model.name for model in NAMED_MODELS]
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    close = [
        *(str(path.parent / name) for name in get_close_matches(path.name, neighbours, 1, 0.8)),
        *get_close_matches(given, names, 1, 0.7),
    ]
    if close:
        advice = f"Did you mean {close[0]}?"
    else:
        advice = f"{suggest_names(given)} For a DETR on Hugging Face, write {HUB_PREFIX}owner/name."
    return f"There is no model at {path.absolute()}, and none is named {given!r}. {advice}"
