"""Reading Pascal VOC annotations: an XML file for each image."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

from deployrt.configs.annotations import AnnotatedImage, Annotations, Id, TrueBox
from deployrt.configs.image_names import composed, find_files
from deployrt.configs.textfiles import read_text
from deployrt.errors import InputError
from deployrt.log import logger
from deployrt.vision.detection.data_sets.listing import files_in

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(path: Path, folder: Path | None) -> Annotations:
    """``path`` is one XML file, a folder of them, or a list in ``ImageSets``."""
    files, home = _xml_files(path)
    folder = folder or _usual_folder(home)
    images: dict[Id, AnnotatedImage] = {}
    boxes: list[TrueBox] = []
    photos = files_in(folder)
    by_stem = defaultdict(list)
    for photo in photos:
        by_stem[composed(photo.stem)].append(photo)
    for number, file in enumerate(files):
        root = _parsed(file)
        # The name inside goes stale when files are renamed, so the file's own comes first.
        alike = by_stem[composed(file.stem)]
        alike = [one for one in alike if one.parent.name == file.parent.name] or alike
        stated = _text(root, "filename").replace("\\", "/") or f"{file.stem}.jpg"
        name = alike[0].relative_to(folder).as_posix() if len(alike) == 1 else stated
        try:
            images[number] = AnnotatedImage(name, _size(root))
            boxes += [_box(number, one) for one in root.findall("object")]
        except ValueError as error:
            raise InputError(f"Cannot use {file}: {error}.") from error
    names = [image.file_name for image in images.values()]
    paths = find_files(names, folder, path)
    if len(set(paths)) < len(paths):
        twice = Counter(paths).most_common(1)[0][0]
        raise InputError(f"Several XML files in {path} describe {twice}. Keep one of them.")
    if len(photos) > len(paths):
        logger.info(
            "%d images in %s are not annotated, so not scored", len(photos) - len(paths), folder
        )
    categories: dict[Id, str] = {box.category_id: str(box.category_id) for box in boxes}
    return Annotations(path, images, dict(sorted(categories.items())), boxes, files=paths)


def _xml_files(path: Path) -> tuple[list[Path], Path]:
    """The files, and the folder that holds them."""
    if path.is_dir():
        return files_in(path, {".xml"}), path
    if path.suffix.lower() == ".xml":
        return [path], path.parent
    home = next(one for one in path.absolute().parents if one.name == "ImageSets")
    home = home.with_name("Annotations")
    lines = (line.split() for line in read_text(path).splitlines())
    return [home / f"{words[0]}.xml" for words in lines if words], home


def _usual_folder(home: Path) -> Path:
    """Images lie among their XML files, or in a folder beside those."""
    beside = (home.absolute().parent / name for name in ("JPEGImages", "images"))
    if (home / "JPEGImages").is_dir():
        return home / "JPEGImages"
    return home if files_in(home) else next(filter(Path.is_dir, beside), home)


def _parsed(file: Path) -> ElementTree.Element:
    text = read_text(file).lstrip()
    if "<!ENTITY" in text:  # A few of them can stand for gigabytes.
        raise InputError(f"{file} declares XML entities, which VOC annotations never need.")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{file} is not valid XML: {error}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # Less its namespace.
    if root.tag != "annotation":
        raise InputError(
            f"{file} is not a VOC annotation: it holds <{root.tag}>, not <annotation>."
        )
    return root


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: ElementTree.Element, path: str, default: str = "") -> float:
    text = _text(element, path) or default
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"<{path.rpartition('/')[2]}> is {text[:30]!r}, not a number")


def _size(root: ElementTree.Element) -> tuple[int, int] | None:
    height, width = (int(_number(root, f"size/{side}", "0")) for side in ("height", "width"))
    return (height, width) if height and width else None


def _box(image: int, element: ElementTree.Element) -> TrueBox:
    if not (name := _text(element, "name")):
        raise ValueError("an <object> has no <name>")
    left, top, right, bottom = (_number(element, f"bndbox/{corner}") for corner in _CORNERS)
    width, height = right - left, bottom - top
    if min(width, height) < 0:
        raise ValueError(f"the box of a {name!r} ends before it starts")
    # As with a crowd, finding a difficult object is neither right nor wrong.
    is_difficult = _text(element, "difficult").lower() in ("1", "1.0", "true", "yes")
    return TrueBox(image, name, [left, top, width, height], width * height, int(is_difficult))
