"""The arguments that FastDeploy's classes for Paddle exports share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from deployrt.errors import OptionError
from deployrt.formats.open import File
from deployrt.formats.paddle.files import in_either_format
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.vision.clues import Clues


def paddle_clues(
    model_file: File,
    params_file: File | RuntimeOption | None,
    option: RuntimeOption | None,
    model_format: ModelFormat,
    keywords: Mapping[str, Any],
) -> tuple[Clues, RuntimeOption | None]:
    """After a folder, the option may stand in the place of ``params_file``."""
    if isinstance(params_file, RuntimeOption):
        if option is not None:
            raise OptionError("A model takes one RuntimeOption, or none")
        option, params_file = params_file, None
    if model_file and isinstance(model_file, str | os.PathLike):
        model_file = in_either_format(Path(model_file).expanduser())
    return Clues(model_file, option, keywords, params_file, model_format), option


def find_config(clues: Clues, names: Sequence[str]) -> Path | None:
    """The ``config_file`` that was given, or else the first of ``names`` beside the model."""
    given = clues.keywords.get("config_file")
    if given and not isinstance(given, str | os.PathLike):
        raise OptionError(f"config_file must be a path, not {type(given).__name__}")
    return Path(given).expanduser() if given else clues.beside(*names)
