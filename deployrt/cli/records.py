"""What ``deployrt predict`` writes about each image or frame: text, JSON lines and COCO results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Protocol, TextIO

from deployrt.cli.console import json_text, printable, say
from deployrt.configs.annotations import Annotations, Id, plain_name
from deployrt.configs.labels import COCO_LABELS
from deployrt.errors import InputError
from deployrt.log import warn_once
from deployrt.results.detection import DetectionResult

JSON_LINES_VERSION = 1
# COCO numbers its 80 classes from 1 to 90, with gaps.
_COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


@dataclass(frozen=True)
class Record:
    path: Path
    result: DetectionResult
    size: tuple[int, int]  # Height and width.
    frame: int | None = None  # From 0, in a video.
    seconds: float = 0.0

    def rows(self) -> Iterator[tuple[str, int, float, list[float]]]:
        """Class name, class id, score and corners, best first and without float32's noise."""
        result = self.result
        rows = zip(result.class_names, result.label_ids, result.scores, result.boxes, strict=True)
        for name, label, score, box in sorted(rows, key=lambda row: -row[2]):
            yield name, label, round(score, 6), [round(value, 3) for value in box]


class Writer(Protocol):
    def add(self, record: Record) -> None: ...
    def add_problem(self, path: Path | None, problem: InputError) -> None: ...
    def close(self) -> None: ...


class TextWriter:
    """A line of counts for each image and for each video, and a total over the images."""

    def __init__(self, list_boxes: bool, wanted: Sequence[str]) -> None:
        """The totals name the ``wanted`` classes even where there are none."""
        self._list_boxes, self._none = list_boxes, dict.fromkeys(wanted, 0)
        self._images, self._total = 0, Counter[str]()
        self._video: Path | None = None
        self._frames, self._sum, self._most = 0, Counter[str](), Counter[str]()

    def add(self, record: Record) -> None:
        counts = Counter(name for name, *_ in record.rows())
        if record.frame is None:
            self._images += 1
            self._total += counts
            say(printable(f"{record.path}: {_listed(counts)}"))
            for name, _, score, box in record.rows() if self._list_boxes else ():
                say(printable(f"  {score:.2f}  {name}  {[round(value) for value in box]}"))
            return
        if record.path != self._video:
            self.close()
            self._video = record.path
        self._frames += 1
        self._sum += counts
        self._most |= counts

    def add_problem(self, path: Path | None, problem: InputError) -> None:
        """The log has it."""

    def close(self) -> None:
        self._total.update(self._none)
        self._sum.update(self._none)
        if self._images > 1:
            say(printable(f"Total in {self._images} images: {_listed(self._total)}"))
        if self._frames:
            # Without tracking, a sum over frames would count one person many times.
            say(
                printable(
                    f"{self._video}: {self._frames} frames{'' if self._sum else ', nothing found'}"
                )
            )
            for name, total in self._sum.most_common():
                most, mean = self._most[name], total / self._frames
                say(printable(f"  {name}: at most {most} in a frame, {mean:.2f} on average"))
        self._images, self._frames, self._sum, self._most = 0, 0, Counter(), Counter()


class JsonLinesWriter:
    def __init__(self, file: TextIO) -> None:
        self._file = file

    def add(self, record: Record) -> None:
        moment = {"frame": record.frame, "seconds": round(record.seconds, 3)}
        detections = [
            {"class": name, "label_id": label, "score": score, "box": box}
            for name, label, score, box in record.rows()
        ]
        self._write(
            source=str(record.path),
            **({} if record.frame is None else moment),
            height=record.size[0],
            width=record.size[1],
            counts=Counter(detection["class"] for detection in detections),
            detections=detections,
        )

    def add_problem(self, path: Path | None, problem: InputError) -> None:
        self._write(source=path and str(path), error=str(problem))

    def close(self) -> None:
        """Every line is already written."""

    def _write(self, **fields: Any) -> None:
        print(json_text({"version": JSON_LINES_VERSION, **fields}), file=self._file, flush=True)


class CocoIds:
    """The image and category ids for COCO results: the annotations', else COCO's, else our own."""

    def __init__(
        self, images: Sequence[Path], labels: Sequence[str], annotations: Annotations | None
    ) -> None:
        self.images: dict[Path, Id] = {}
        self.categories: dict[int, Id] | None = None  # None keeps the model's class ids.
        if annotations:
            self.images = _listed_ids(images, annotations)
            self.categories = annotations.match(labels)
            if not self.categories:
                raise InputError(
                    f"{annotations.path} shares no class name with the model. "
                    "Name the model's classes with --labels FILE."
                )
        else:
            numbers = {path: int(path.stem) for path in images if path.stem.isdecimal()}
            if len(set(numbers.values())) == len(images):
                self.images.update(numbers)
            if list(map(plain_name, labels)) == list(map(plain_name, COCO_LABELS)):
                self.categories = dict(enumerate(_COCO_IDS))
        taken = annotations.images if annotations else self.images.values()
        self.spare = count(max((n for n in taken if isinstance(n, int)), default=0) + 1)


class CocoWriter:
    """The list that pycocotools' ``loadRes`` reads, with names added."""

    def __init__(self, file: TextIO, ids: CocoIds) -> None:
        self._file, self._ids = file, ids
        self._separator = ""
        file.write("[")

    def add(self, record: Record) -> None:
        ids = self._ids
        image_id = ids.images[record.path] if record.path in ids.images else next(ids.spare)
        for name, label, score, (left, top, right, bottom) in record.rows():
            if ids.categories is not None and label not in ids.categories:
                warn_once(f"The COCO results leave out {name!r}, which is not a category there")
                continue
            row = {
                "image_id": image_id,
                "category_id": label if ids.categories is None else ids.categories[label],
                "bbox": [left, top, round(right - left, 3), round(bottom - top, 3)],
                "score": score,
                "category_name": name,
                "file_name": str(record.path),
                **({} if record.frame is None else {"frame": record.frame}),
            }
            self._file.write(f"{self._separator}\n{json_text(row)}")
            self._separator = ","

    def add_problem(self, path: Path | None, problem: InputError) -> None:
        """The format has no place for it."""

    def close(self) -> None:
        self._file.write("\n]\n")


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{number} {name}" for name, number in counts.most_common()) or "nothing found"


def _listed_ids(images: Sequence[Path], annotations: Annotations) -> dict[Path, Id]:
    by_name = {Path(image.file_name).parts: key for key, image in annotations.images.items()}
    ids = {}
    for path in images:
        parts = path.absolute().parts
        endings = (parts[start:] for start in range(len(parts)))
        found = next((by_name[ending] for ending in endings if ending in by_name), None)
        if found is None:
            raise InputError(f"{path} is not among the images in {annotations.path}")
        ids[path] = found
    if len(set(ids.values())) < len(ids):
        raise InputError(f"Several of the files have the name of one image in {annotations.path}")
    return ids
