"""A Paddle inference model as a ``ModelSource``."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from deployrt.errors import ModelError, UnsupportedModelError
from deployrt.formats.paddle.files import default_weights, find_program, in_either_format
from deployrt.formats.source import ModelSource, NetworkInfo, check_model_file, content_digest
from deployrt.tensors import TensorSpec

if TYPE_CHECKING:
    import onnx_ir as ir

    from deployrt.formats.paddle.program import Program
    from deployrt.formats.paddle.reader import ProgramFile


class PaddleFiles(NamedTuple):
    """The network without its NMS, as files that Paddle's own tools read."""

    program_file: Path
    weights_file: Path
    network: Program


class PaddleSource(ModelSource):
    """A program and its weights. It holds only their paths or bytes, so it pickles small."""

    format = "paddle"

    def __init__(
        self, model_file: Path | str | bytes, params_file: Path | str | bytes | None = None
    ) -> None:
        self._program: Path | bytes
        self._weights: Path | bytes
        self._refusal: str | None = None  # paddle2onnx is slow to fail, and each backend asks.
        if isinstance(model_file, bytes):
            self.name, self._program, self._weights = "the Paddle model buffer", model_file, b""
            if not model_file:
                raise ModelError("The Paddle model buffer is empty")
        else:
            path = _program_path(Path(model_file))
            self.name, self._program = str(path), path.absolute()
            self._weights = default_weights(self._program)
        if isinstance(params_file, bytes):
            self._weights = params_file
        elif params_file:
            self._weights = Path(params_file).absolute()

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(part for part in self._parts() if isinstance(part, Path))

    def fingerprint(self) -> str:
        return content_digest(self._parts())

    def _parts(self) -> list[Path | bytes]:
        if isinstance(self._weights, bytes) or self._weights.is_file():
            return [self._program, self._weights]
        return [self._program, *self._weight_files(self._read().program)]

    def describe(self) -> NetworkInfo:
        from deployrt.formats.paddle.nms_cut import cut_nms

        cut = cut_nms(self._read().program, self.name)
        try:
            graph = self._convert(cut.network).graph
            inputs, outputs = _specs(graph.inputs), _specs(graph.outputs)
        except UnsupportedModelError:  # The other routes keep the shapes that it declares.
            inputs, outputs = (
                cut.network.with_batch_pinned().input_specs(),
                cut.network.output_specs(),
            )
        read = {name for operator in cut.network.live_operators() for name in operator.reads()}
        unused = " ".join(name for name in cut.network.inputs if name not in read)
        metadata = {"unused_inputs": unused} if unused else {}
        return NetworkInfo(inputs, outputs, cut.nms, metadata, cut.notes)

    def to_onnx(self) -> ir.Model:
        from deployrt.formats.paddle.image_size import pin_image_size
        from deployrt.formats.paddle.nms_cut import cut_nms

        try:
            model = self._convert(cut_nms(self._read().program, self.name).network)
        except UnsupportedModelError as error:
            model = self._convert_externally(str(error))
        return pin_image_size(model)

    @contextmanager
    def as_files(self) -> Iterator[PaddleFiles]:
        """Checked files for Paddle's own tools, which last until the block ends."""
        from deployrt.formats.paddle.nms_cut import cut_nms
        from deployrt.formats.paddle.weights import read_weights

        file = self._read()
        read_weights(file.program, self._weights, self.name)
        network = cut_nms(file.program, self.name).network
        with tempfile.TemporaryDirectory(prefix="deployrt-") as folder:
            program_file = Path(folder, "model" + file.suffix)
            program_file.write_bytes(file.rewritten(network))
            yield PaddleFiles(program_file, self._one_weights_file(network, Path(folder)), network)

    def _read(self) -> ProgramFile:
        from deployrt.formats.paddle.free_sizes import is_text_line_of_fixed_width, with_free_sizes
        from deployrt.formats.paddle.reader import ProgramFile

        file = ProgramFile(self._program, self.name)
        if is_text_line_of_fixed_width(file.program):
            file.program = with_free_sizes(file.program, 3)
        return file

    def _convert(self, network: Program) -> ir.Model:
        from deployrt.formats.paddle.convert import convert
        from deployrt.formats.paddle.weights import read_weights

        return convert(network, read_weights(network, self._weights, self.name), self.name)

    def _convert_externally(self, our_reason: str) -> ir.Model:
        from deployrt.formats.paddle.external import convert_with_paddle2onnx

        if self._refusal is None:
            try:
                with self.as_files() as files:
                    return convert_with_paddle2onnx(*files, our_reason)
            except UnsupportedModelError as error:
                self._refusal = str(error)
        raise UnsupportedModelError(self._refusal)

    def _weight_files(self, program: Program) -> list[Path]:
        from deployrt.formats.paddle.weights import variable_files

        if isinstance(self._weights, bytes) or not program.weights:
            return []
        return variable_files(program, self._weights) if self._weights.is_dir() else [self._weights]

    def _one_weights_file(self, program: Program, folder: Path) -> Path:
        combined = folder / "model.pdiparams"  # paddle2onnx looks only beside the program.
        if isinstance(self._weights, Path) and self._weights.is_file():
            with suppress(OSError):  # Where links are not allowed, it is copied.
                combined.symlink_to(self._weights)
                return combined
        with combined.open("wb") as out:
            if isinstance(self._weights, bytes):
                out.write(self._weights)
            for path in self._weight_files(program):
                with path.open("rb") as part:
                    shutil.copyfileobj(part, out)
        return combined


def _program_path(given: Path) -> Path:
    path = find_program(given) if given.is_dir() else in_either_format(given)
    if path is None:
        raise ModelError(
            f"{given} holds no Paddle model: no model.pdmodel, model.json or __model__"
        )
    check_model_file(path)
    return path


def _specs(values: Sequence[ir.Value]) -> tuple[TensorSpec, ...]:
    return tuple(
        TensorSpec(
            str(value.name),
            tuple(size if isinstance(size, int) else -1 for size in value.shape or ()),
            value.dtype.numpy().name if value.dtype else "float32",
        )
        for value in values
    )
