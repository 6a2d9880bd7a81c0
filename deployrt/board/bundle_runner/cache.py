"""Saved engines and timings. A file is one line of JSON that describes the rest, then the rest."""

import hashlib
import json
import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Dict, Iterator

from .errors import BundleError, log
from .files import write_whole

VERSION = 1


class MissError(Exception):
    """Why an entry cannot be used."""


class Entry:
    """It is used only if it was saved with equal ``facts``."""

    def __init__(self, path: Path, facts: Dict[str, str]) -> None:
        self.path, self._facts = path, facts

    def read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                header, data = json.loads(file.readline(1 << 16)), file.read()
            if header["version"] != VERSION:
                raise MissError("the saved one is of another version of this runner")
            for name, value in self._facts.items():
                saved = header["facts"].get(name)
                if saved != value:
                    raise MissError(f"the saved one has the {name} {saved}, not {value}")
            if header["sha256"] == hashlib.sha256(data).hexdigest():
                return data
        except (FileNotFoundError, NotADirectoryError):
            raise MissError("none is saved") from None
        except OSError as error:
            raise MissError(f"the saved one cannot be read ({error.strerror})") from error
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise MissError("the saved one is damaged")

    def write(self, data: bytes) -> None:
        digest = hashlib.sha256(data).hexdigest()
        header = {"version": VERSION, "facts": self._facts, "sha256": digest}
        write_whole(self.path, json.dumps(header).encode() + b"\n", data)


@contextmanager
def sole_builder(folder: Path, size: int) -> Iterator[None]:
    """Prove that ``size`` bytes can be saved, and keep other builds out: two would not fit."""
    import fcntl  # Here, so that a bundle can be written and tried on Windows.

    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Read-only, so that a lock which a run under sudo left behind still opens.
            lock = os.open(folder / ".lock", os.O_RDONLY | os.O_CREAT, 0o666)
            stack.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.warning("Waiting for another process, which is building in %s", folder)
                fcntl.flock(lock, fcntl.LOCK_EX)
            for pattern in (".*.engine.*.partial", ".*.timing.*.partial"):
                for left_by_a_kill in folder.glob(pattern):
                    left_by_a_kill.unlink()
            write_whole(folder / ".proof", b"proof")
            (folder / ".proof").unlink()
            free = shutil.disk_usage(str(folder)).free
            if free < size:
                raise BundleError(f"it has {free >> 20} MiB free, and needs about {size >> 20}")
        except (OSError, BundleError) as error:
            cause = error.__cause__ or error
            raise BundleError(
                f"No engine was built, because it could not be saved in {folder}: "
                f"{getattr(cause, 'strerror', cause)}. Name another folder with --cache_dir."
            ) from error
        yield
