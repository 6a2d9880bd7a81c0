"""Writing a file so that no crash or full disk leaves half of it."""

import os
from contextlib import suppress
from pathlib import Path

from .errors import BundleError


def write_whole(path: Path, *chunks: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise BundleError(f"Cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
