"""An ONNX model, on disk or in memory."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.errors import ModelError
from deployrt.formats.onnx.external import find_external_files
from deployrt.formats.source import (
    CutNms,
    ModelSource,
    NetworkInfo,
    check_model_file,
    content_digest,
)

if TYPE_CHECKING:
    import onnx_ir as ir

HOLDS_NMS = "deployrt.holds_nms"  # In the metadata of a network that keeps an NMS of its own.


class OnnxSource(ModelSource):
    """NMS that paddle2onnx wrote, or that a TensorRT plugin runs, is cut off. Any other stays."""

    format = "onnx"

    def __init__(self, file: Path | str | bytes) -> None:
        self.file: Path | bytes
        if isinstance(file, bytes):
            self.name, self.file = "the ONNX model in memory", file
            if not file:
                raise ModelError("The ONNX model in memory is empty")
        else:
            check_model_file(Path(file))
            self.name, self.file = str(file), Path(file).absolute()

    @property
    def files(self) -> tuple[Path, ...]:
        if isinstance(self.file, bytes):
            return ()
        check_model_file(self.file)
        return (self.file, *find_external_files(self.file))

    def fingerprint(self) -> str:
        return content_digest(self.files or [self.file])

    def describe(self) -> NetworkInfo:
        from deployrt.formats.onnx.values import describe_model

        model, cut = self._convert()
        if any(node.op_type == "NonMaxSuppression" for node in model.graph.all_nodes()):
            model.metadata_props[HOLDS_NMS] = "True"
        return describe_model(model, self.name, cut)

    def to_onnx(self) -> ir.Model:
        return self._convert()[0]

    def _convert(self) -> tuple[ir.Model, CutNms | None]:
        from deployrt.formats.onnx.paddle_nms import cut_paddle_nms
        from deployrt.formats.onnx.plugin_nms import cut_plugin_nms
        from deployrt.formats.onnx.reading import read_model
        from deployrt.formats.onnx.values import complete_output_shapes
        from deployrt.formats.paddle.image_size import pin_image_size

        if isinstance(self.file, Path):
            check_model_file(self.file)
        model = read_model(self.file, self.name)
        cut = cut_plugin_nms(model, self.name) or cut_paddle_nms(model, self.name)
        complete_output_shapes(model)
        return pin_image_size(model), cut


class BatchedOnnxSource(OnnxSource):
    """The same file with its batch freed, if that is safe. Its graphs are cached apart."""

    def __init__(self, source: OnnxSource) -> None:
        self.name, self.file = source.name, source.file

    def _convert(self) -> tuple[ir.Model, CutNms | None]:
        from deployrt.formats.onnx.batched import free_whole_batch

        model, cut = super()._convert()
        free_whole_batch(model)
        return model, cut
