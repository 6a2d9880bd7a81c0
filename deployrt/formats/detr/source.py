"""A DETR network rebuilt from a checkpoint folder."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.errors import ModelError
from deployrt.formats.detr.config import CONFIG, WEIGHTS, read_config
from deployrt.formats.source import ModelSource, NetworkInfo, check_model_file, content_digest

if TYPE_CHECKING:
    import onnx_ir as ir


class DetrSource(ModelSource):
    """A folder with config.json and model.safetensors."""

    format = "detr"

    def __init__(self, folder: Path | str) -> None:
        self.name, self.folder = str(folder), Path(folder).absolute()
        self.config = read_config(self.folder / CONFIG)
        if not (self.folder / WEIGHTS).exists() and (self.folder / "pytorch_model.bin").exists():
            raise ModelError(
                f"{folder} has its weights as a pickle (pytorch_model.bin), which deployrt does "
                f"not load. Save the model again with a current transformers to get {WEIGHTS}."
            )
        check_model_file(self.folder / WEIGHTS)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.folder / WEIGHTS, self.folder / CONFIG

    def fingerprint(self) -> str:
        return content_digest([repr(self.config).encode(), self.folder / WEIGHTS])

    def describe(self) -> NetworkInfo:
        from deployrt.formats.onnx.values import describe_model

        return describe_model(self.to_onnx(), self.name)

    def to_onnx(self) -> ir.Model:
        from deployrt.formats.detr.checkpoint import read_checkpoint
        from deployrt.formats.detr.network import build_network

        return build_network(read_checkpoint(self.folder / WEIGHTS), self.config)
