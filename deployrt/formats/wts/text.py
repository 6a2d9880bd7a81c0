"""The .wts format: a count of tensors, then a line for each with its name, count and values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from reprlib import repr as shortened

import numpy as np

from deployrt.errors import ModelError
from deployrt.formats.source import check_model_file

MAX_FILE_BYTES = 4 << 30  # YOLOv5x6, the largest, takes 1.3 GB.
MAX_TENSORS = 20_000  # YOLOv5x6 has about 1,000.


def read_wts(path: Path) -> dict[str, np.ndarray]:
    """Flat float32 tensors by name. The format records no shapes."""
    check_model_file(path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ModelError(
            f"{path} is larger than the limit of {MAX_FILE_BYTES} bytes for .wts files"
        )
    try:
        with path.open(encoding="utf-8-sig") as file:
            declared = _read_count(file.readline, path)
            return _read_tensors((line for line in file if not line.isspace()), declared, path)
    except UnicodeDecodeError as error:
        raise ModelError(
            f"{path} is not a .wts file: it is not UTF-8 text. Write one with gen_wts.py."
        ) from error


def _read_tensors(lines: Iterator[str], declared: int, path: Path) -> dict[str, np.ndarray]:
    tensors: dict[str, np.ndarray] = {}
    for line in lines:
        name, count, digits = (*line.split(maxsplit=2), "", "")[:3]
        is_plain = len(name) < 100 and name.isprintable()
        where = f"{path}: the tensor {name if is_plain else shortened(name)}"
        if name in tensors:
            raise ModelError(f"{where} appears twice")
        if len(tensors) == declared:
            raise ModelError(
                f"{where} is beyond the {declared} tensors that the first line declares"
            )
        if not _is_count(count):
            raise ModelError(f"{where} has no count of values. The file is cut short or damaged.")
        tensors[name] = _read_values(digits, int(count), where)
    if len(tensors) < declared:
        raise ModelError(
            f"{path} is cut short: it declares {declared} tensors but holds {len(tensors)}, "
            f"ending at {next(reversed(tensors), 'the first line')}. Copy or generate it again."
        )
    return tensors


def _read_values(digits: str, count: int, where: str) -> np.ndarray:
    digits = digits.rstrip()
    last_value = "".join(digits[-9:].split()[-1:])
    if len(last_value) in (1, 3, 5, 7):  # The file was cut in the middle of a byte.
        digits = digits[: -len(last_value)]
    try:
        data = bytes.fromhex(digits)
    except ValueError:
        raise ModelError(f"{where} has a value that is not eight hexadecimal digits") from None
    if len(data) != 4 * count:
        raise ModelError(
            f"{where} declares {count} values but holds {len(data) // 4}. "
            "The file is cut short or damaged: copy or generate it again."
        )
    return np.frombuffer(data, ">f4").astype(np.float32)


def _read_count(readline: Callable[[int], str], path: Path) -> int:
    while (line := readline(200)).isspace():
        pass
    if not _is_count(line.strip()):
        raise ModelError(
            f"{path} is not a .wts file: it starts with {shortened(line.strip())}, "
            "not with a count of tensors"
        )
    if int(line) > MAX_TENSORS:
        raise ModelError(f"{path} declares {int(line)} tensors; the limit is {MAX_TENSORS}")
    return int(line)


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) < 19
