"""Turning a model's name, or its archive, into files on disk."""

from __future__ import annotations

import os
import shutil
import threading
from contextlib import nullcontext
from pathlib import Path

from deployrt.cache import Cache, cache_root
from deployrt.cache.files import put_in_place, staging_folder
from deployrt.cache.holds import hold
from deployrt.cache.unpacked import MODELS, UNPACKED, copies_in, hold_copy, seal
from deployrt.errors import DownloadError, ModelError
from deployrt.formats.source import check_model_file, content_digest
from deployrt.hub.archive import innermost, move_in, unpacked
from deployrt.hub.names import (
    MIRROR_VARIABLE,
    NAMED_MODELS,
    NamedModel,
    find_named_model,
    suggest_names,
)
from deployrt.hub.transfer import exclusive, fetched, partial_files
from deployrt.log import logger, warn_once
from deployrt.option import RuntimeOption

# Holds the copy that a thread was given last, until the model that is made from it does.
_latest = threading.local()


def models_folder(option: RuntimeOption | None = None) -> Path:
    """Where downloaded and unpacked models are kept."""
    chosen = option and option.cache_dir
    return (Path(chosen).expanduser() if chosen else cache_root()) / MODELS


def kept_models(home: Path) -> list[Path]:
    """What we put in ``home``. Anything else there is the user's."""
    named = (home / (m.name if m.format == "paddle" else m.file_name) for m in NAMED_MODELS)
    unfinished = (path for m in NAMED_MODELS for path in partial_files(home / m.file_name))
    return [path for path in (*named, *unfinished) if path.exists()] + copies_in(home)


def download_model(
    name: str,
    path: str | os.PathLike[str] | None = None,
    format: str | None = None,
    version: str | None = None,
) -> str:
    """Fetch a named model into the folder ``path`` or the cache, unless it is already there.

    Returns the model's folder, or its file for an ONNX model.
    """
    model = find_named_model(name)
    if model is None:
        raise DownloadError(f"No model is named {name!r}. {suggest_names(name)}")
    if format is not None and format.lower() != model.format:
        raise DownloadError(f"{model.name} comes in the {model.format} format, not {format}.")
    if version is not None:
        warn_once(f"Each named model has one version, so version={version!r} is ignored")
    if model.format == "safetensors":
        return str(_fetch_from_hub(model, path))
    try:
        return str(_fetch(model, models_folder() if path is None else Path(path)))
    except DownloadError as error:
        gather = ", unpack them into one folder," if model.parts else ""
        raise DownloadError(
            f"{error} To go without this download, get {' '.join(model.urls)} another way{gather} "
            "and pass the local folder or file as the model (--model or --model_dir), or set "
            f"{MIRROR_VARIABLE}."
        ) from error


def unpack_model(archive: Path, home: Path, cache_limit: int | None = None) -> Path:
    """The folder in ``home``, a ``models_folder``, that holds what ``archive`` holds now."""
    check_model_file(archive)
    stem = archive.name.lstrip(".").partition(".")[0][:60]
    folder = home / UNPACKED / f"{stem}-{content_digest([archive])[:16]}"
    _latest.held = hold_copy(folder)
    if folder.is_dir():
        return folder
    cache = Cache(home.parent, cache_limit)
    with exclusive(folder):
        if not folder.is_dir():
            logger.info("Unpacking %s to %s", archive, folder)
            try:
                with unpacked(archive, folder) as scratch:
                    content = innermost(scratch)
                    seal(content)
                    _latest.held = hold(content)
                    content.rename(folder)
            except DownloadError as error:  # Here it is the user's own file that is at fault.
                raise ModelError(str(error)) from error
        _latest.held = hold_copy(folder)
    cache.trim()
    return folder


def _fetch_from_hub(model: NamedModel, path: str | os.PathLike[str] | None) -> Path:
    from deployrt.formats.detr.download import fetch_checkpoint

    cached = fetch_checkpoint(model.name)
    if path is None:
        return cached
    folder = Path(path, model.name.partition("/")[2])
    with exclusive(folder), staging_folder(folder) as scratch:
        move_in(Path(shutil.copytree(cached, scratch / "content")), folder)
    return folder


def _fetch(model: NamedModel, home: Path) -> Path:
    if not model.parts:
        return (_fetch_paddle if model.format == "paddle" else _fetch_file)(model, home)
    for part in model.parts:
        _fetch(part, home / model.name)
    return home / model.name


def _fetch_file(model: NamedModel, home: Path) -> Path:
    file = home / model.file_name
    if not file.is_file():
        with exclusive(file):
            if not file.is_file():
                _fetch_unless_web_page(model.url, file)
    return file


def _fetch_unless_web_page(url: str, file: Path) -> None:
    # A proxy's login page arrives as a success, and would then be reused for ever.
    with fetched(url, file, show_progress=True) as unchecked:
        with unchecked.open("rb") as content:
            start = content.read(256).lstrip()
        if not start or start.startswith((b"<", b"{")):
            raise DownloadError(f"{url} gave a web page or nothing, instead of a model.")
        put_in_place(unchecked, file)


def _fetch_paddle(model: NamedModel, home: Path) -> Path:
    folder, archive = home / model.name, home / model.file_name
    if _holds(folder, model):
        return folder
    with exclusive(archive):
        if _holds(folder, model):
            return folder
        # An archive under its own name is the user's. Ours never gets that name.
        source = (
            nullcontext(archive)
            if archive.is_file()
            else fetched(model.url, archive, show_progress=True)
        )
        with source as file, unpacked(file, archive, name=archive) as content:
            if not _holds(innermost(content), model):
                raise DownloadError(f"{archive} holds no Paddle export.")
            move_in(innermost(content), folder)
        if not _holds(folder, model):
            raise DownloadError(f"{folder} is in the way. Move it, or choose another path.")
    return folder


def _holds(folder: Path, model: NamedModel) -> bool:
    def has(*patterns: str) -> bool:
        return any(any(folder.glob(pattern)) for pattern in patterns)

    is_described = model.category == "ocr" or has("*.yml", "*.yaml")
    return is_described and has("*.pdiparams") and has("*.pdmodel", "model.json", "inference.json")
