"""Finding and reading the label maps that a model is scored against."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from deployrt.configs.textfiles import read_text
from deployrt.errors import InputError, ModelError
from deployrt.media.files import IMAGE_SUFFIXES
from deployrt.media.pixel_limit import in_place_of_pillows

_CITYSCAPES_MAP, _CITYSCAPES_IMAGE = "_gtFine_labelTrainIds", "_leftImg8bit"


def list_maps(annotations: Path) -> list[tuple[str, Path]]:
    """Each image's name, and its label map. From a folder, the names have no suffix."""
    if not annotations.is_dir():
        return _read_list(annotations)
    maps = [path for path in _visible_files(annotations) if path.suffix.lower() == ".png"]
    if any("_gtFine_" in path.name for path in maps):
        maps = [path for path in maps if path.stem.endswith(_CITYSCAPES_MAP)]
    if not maps:
        raise InputError(
            f"{annotations} holds no label maps: PNG files of class ids, named as their images, or "
            f"Cityscapes' *{_CITYSCAPES_MAP}.png"
        )
    names = (_bare(path, annotations).replace(_CITYSCAPES_MAP, _CITYSCAPES_IMAGE) for path in maps)
    return list(zip(names, maps, strict=True))


def find_images(folder: Path, maps: list[tuple[str, Path]]) -> list[Path]:
    by_name, own = defaultdict(list), {path.absolute() for _, path in maps}
    for path in _visible_files(folder):
        if path.suffix.lower() in IMAGE_SUFFIXES and path.absolute() not in own:
            by_name[_bare(path, folder)].append(path)
    images = []
    for name, path in maps:
        found = by_name.get(name) or [one for one in [folder / name] if one.is_file()]
        if len(found) != 1:
            raise InputError(f"{path} needs one image {folder / name}, but there are {len(found)}")
        images += found
    return images


def read_map(path: Path) -> np.ndarray:
    """The ids: grey levels, or the indices of a palette."""
    from PIL import Image

    try:
        with in_place_of_pillows(str(path)), Image.open(path) as picture:
            ids = np.asarray(picture)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the label map {path}: {error}") from error
    if ids.ndim == 3 and ids.shape[2] > 2 and (ids[..., 1:3] != ids[..., :1]).any():
        raise InputError(
            f"{path} holds colours, not class ids. Save it in grey, or with a palette."
        )
    return ids if ids.ndim == 2 else ids[..., 0]


def _read_list(path: Path) -> list[tuple[str, Path]]:
    try:
        lines = re.split(r"\r\n?|\n", read_text(path))
    except ModelError as error:
        raise InputError(str(error)) from error
    pairs = []
    for number, line in enumerate(lines, 1):
        match line.replace("\\", "/").split():
            case [image, labels] if (path.parent / labels).is_file():
                pairs.append((image, path.parent / labels))
            case [_, *_]:
                raise InputError(
                    f"{path}, line {number}: expected an image, a space, and a label map that "
                    f"lies in or below the list's folder, not {line[:60]!r}"
                )
    return pairs


def _visible_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def _bare(path: Path, folder: Path) -> str:
    return path.relative_to(folder).with_suffix("").as_posix()
