"""Exports that are to get one image at a time."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from deployrt.formats.paddle.source import PaddleSource
from deployrt.formats.source import content_digest

if TYPE_CHECKING:
    from deployrt.formats.paddle.reader import ProgramFile


class OneImageSource(PaddleSource):
    """A program that declares any batch, and is run with a batch of one.

    With ``any_size``, the image's declared size does not hold either.
    """

    def __init__(self, source: PaddleSource, any_size: bool = False) -> None:
        vars(self).update(vars(source))
        self._any_size = any_size

    def fingerprint(self) -> str:
        return content_digest([super().fingerprint().encode(), bytes([self._any_size])])

    def _read(self) -> ProgramFile:
        from deployrt.formats.paddle.free_sizes import with_free_sizes

        file = super()._read()
        program = with_free_sizes(file.program, 2) if self._any_size else file.program
        inputs = {
            one.name: replace(one, shape=(1, *one.shape[1:])) for one in program.input_specs()
        }
        file.program = replace(program, tensors=program.tensors | inputs)
        return file
