"""What a prediction writes, and the checks that it can do so without harm."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from deployrt.cache.files import write_problem
from deployrt.errors import OptionError
from deployrt.jobs.sinks.files import is_stream
from deployrt.jobs.sinks.training_files import TrainingFiles
from deployrt.media.files import MEDIA_SUFFIXES, FileId, file_ids

Report = Path | TextIO | None

_MODEL_FILES = (
    *("model.*", "inference.*", "__model__", "infer_cfg.yml", "*config.json"),
    *("*.onnx", "*.deployrt.json"),
)


@dataclass(frozen=True)
class Outputs:
    copies: Path | None = None  # The folder for annotated copies.
    json_lines: Report = None
    coco: Report = None
    annotations: Path | None = None  # Where the COCO results' ids come from.
    resume: bool = False
    csv: Report = None
    training: TrainingFiles | None = None
    tags: bool = True  # Whether the copies show names and scores.

    def __post_init__(self) -> None:
        places = [os.path.realpath(one) if isinstance(one, Path) else one for one in self._reports]
        if len(set(places)) < len(places):
            raise OptionError("No two of --csv, --json and --coco can go to the same place")
        if any(re.match(r"(?i)(rtsp|http)s?:", str(path)) for path in (self.folder, *self._files)):
            raise OptionError("An output took a camera's address for its name. Name the output.")
        if self.annotations and not self.coco:
            raise OptionError("--annotations needs --coco. To measure accuracy, use deployrt eval.")
        if self.resume and (not isinstance(self.json_lines, Path) or is_stream(self.json_lines)):
            raise OptionError("--resume needs --json FILE, whose lines say what is done")
        if self.folder and _is_media(self.folder) and not self.folder.is_dir():
            raise OptionError(f"--output takes a folder, and {self.folder} looks like a file")
        for path in self._files:
            if _is_media(path) or path.is_dir():  # "--json photo.jpg" reads like two arguments.
                raise OptionError(
                    f"--csv, --json and --coco take a file to write, or -, which {path} is not"
                )

    @property
    def folder(self) -> Path | None:
        return self.training.folder if self.training else self.copies

    @property
    def needs_pixels(self) -> bool:
        return bool(self.copies or (self.training and self.training.crops))

    @property
    def _reports(self) -> list[Path | TextIO]:
        return [report for report in (self.json_lines, self.coco, self.csv) if report]

    @property
    def _files(self) -> list[Path]:
        return [report for report in self._reports if isinstance(report, Path)]

    def protect(self, inputs: Iterable[Path]) -> set[FileId]:
        """Refuse a report that would replace one of ``inputs``. Returns what identifies those."""
        ids = file_ids([*inputs, *filter(None, [self.annotations])])
        for path in self._files:
            if file_ids([path]) & ids:
                raise OptionError(f"Writing {path} would overwrite an input. Choose another name.")
        return ids

    def check_writable(self) -> None:
        if self.folder and (reason := write_problem(self.folder)):
            raise OSError(
                f"Cannot write to {self.folder.absolute()}: {reason}. "
                "Give another --output, or --no-save."
            )
        for path in self._files:
            if path.is_file() and not os.access(path, os.W_OK):  # A rename would not ask.
                raise OSError(f"Cannot write {path}: it is read-only")


def model_files(model: Path) -> list[Path]:
    """A model's file or folder, and the files there that may belong to it."""
    home = model if os.path.isdir(model) else model.parent
    return [model, *(path for part in _MODEL_FILES for path in home.glob(part))]


def _is_media(path: Path) -> bool:
    return path.suffix.lower() in MEDIA_SUFFIXES
