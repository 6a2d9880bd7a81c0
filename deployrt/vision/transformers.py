"""The folder that optimum writes for a transformers model: an ONNX file and two JSON files."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deployrt.configs.labels import as_labels
from deployrt.configs.transformers import processor_steps
from deployrt.errors import ModelError
from deployrt.formats.detr.config import CONFIG, PROCESSOR, read_json
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.vision.clues import Clues, Evidence, Rank


@dataclass(frozen=True)
class TransformersExport:
    folder: Path
    config: dict[str, Any]

    @property
    def model_type(self) -> str:
        return str(self.config["model_type"])

    @property
    def task(self) -> str:
        """What follows "For" in its architecture, such as "ImageClassification". May be empty."""
        found = re.search("For([A-Z][A-Za-z]*)", str(self.config.get("architectures")))
        return found[1] if found else ""

    @property
    def evidence(self) -> Evidence:
        return Evidence(Rank.METADATA, f"its {CONFIG} gives the model type {self.model_type:.40}")

    @property
    def labels(self) -> tuple[str, ...]:
        return as_labels(self.config.get("id2label") or {}, self.folder / CONFIG)

    def preprocessing(self) -> Preprocessing:
        path = self.folder / PROCESSOR
        if not path.exists():
            raise ModelError(
                f"{path} is missing, and only it says how to prepare an image for this model. "
                "Copy it from the checkpoint."
            )
        return processor_steps(read_json(path), path, self.model_type)


def read_export(clues: Clues) -> TransformersExport | None:
    """For ``clues.ask``. The Hub keeps ONNX files in a folder "onnx" beside the configuration."""
    if clues.folder is None or not {"pixel_values", "logits"} <= clues.names:
        return None
    here = clues.folder.absolute()
    for folder in (clues.folder, here.parent) if here.name == "onnx" else (clues.folder,):
        with suppress(ModelError):
            if isinstance((config := read_json(folder / CONFIG)).get("model_type"), str):
                return TransformersExport(folder, config)
    return None
