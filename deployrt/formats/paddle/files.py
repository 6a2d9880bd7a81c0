"""Where the files of a Paddle model lie."""

from __future__ import annotations

from pathlib import Path

from deployrt.errors import ModelError
from deployrt.log import warn_once

# Where a folder holds both formats, the JSON program is taken: it is from the later export.
_USUAL_PROGRAMS = (
    "model.json",
    "model.pdmodel",
    "inference.json",
    "inference.pdmodel",
    "__model__",
)
_OTHER_FORMAT = {".pdmodel": ".json", ".json": ".pdmodel"}


def find_program(folder: Path | str) -> Path | None:
    """The Paddle program in ``folder``, or None if it holds none."""
    folder = Path(folder)
    for name in _USUAL_PROGRAMS:
        if (folder / name).is_file():
            return folder / name
    by_stem = {path.stem: path for path in folder.glob("[!.]*.pdmodel")}
    for path in folder.glob("[!.]*.json"):
        if path.with_suffix(".pdiparams").is_file():
            by_stem[path.stem] = path
    if len(by_stem) > 1:
        names = ", ".join(sorted(path.name for path in by_stem.values()))
        raise ModelError(f"{folder} holds several Paddle models ({names}). Give the path of one.")
    return next(iter(by_stem.values()), None)


def in_either_format(program: Path) -> Path:
    """``program``, or its twin where a script names model.pdmodel and Paddle 3 wrote model.json."""
    if program.suffix in _OTHER_FORMAT and not program.exists():
        twin = program.with_suffix(_OTHER_FORMAT[program.suffix])
        if twin.is_file():
            warn_once(f"{program} does not exist, so {twin.name} beside it is used")
            return twin
    return program


def default_weights(program: Path) -> Path:
    """The weights that belong to ``program``: a file, or a folder with one file per variable."""
    combined = program.with_suffix(".pdiparams")
    if program.name != "__model__" or combined.exists():
        return combined
    old_combined = program.with_name("__params__")
    return old_combined if old_combined.exists() else program.parent
