"""An ONNX file that ``deployrt export`` wrote."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.errors import ModelError
from deployrt.formats.onnx.source import OnnxSource
from deployrt.formats.source import NetworkInfo, check_model_file, content_digest

if TYPE_CHECKING:
    import onnx_ir as ir

SIDECAR_SUFFIX = ".deployrt.json"  # Not plain .json: model.json is Paddle's name for a program.


def sidecar_path(onnx_file: str | os.PathLike[str]) -> Path:
    path = Path(onnx_file)
    return path.parent / f"{path.stem}{SIDECAR_SUFFIX}"


class ExportedSource(OnnxSource):
    """An exported graph, up to the tensors that its decoder reads."""

    format = "exported"

    def __init__(self, file: Path, outputs: tuple[str, ...]) -> None:
        super().__init__(file)
        self.outputs = outputs

    def fingerprint(self) -> str:
        return content_digest([json.dumps([super().fingerprint(), self.outputs]).encode()])

    def describe(self) -> NetworkInfo:
        from deployrt.formats.onnx.values import describe_model

        return describe_model(self.to_onnx(), self.name)

    def to_onnx(self) -> ir.Model:
        from deployrt.formats.onnx.reading import read_model
        from deployrt.formats.onnx.values import replace_outputs

        assert isinstance(self.file, Path)
        check_model_file(self.file)
        model = read_model(self.file, self.name)
        values = {value.name: value for node in model.graph for value in node.outputs}
        for name in self.outputs:
            if name not in values:
                raise ModelError(
                    f"{sidecar_path(self.name)} names the tensor {name!r}, which {self.name} "
                    "does not have. Export the model again."
                )
        replace_outputs(model, [values[name] for name in self.outputs])
        return model
