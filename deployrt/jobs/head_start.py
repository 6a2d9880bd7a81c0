"""A video that runs before its turn to be written."""

from __future__ import annotations

import pickle
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import IO, Any

from deployrt.jobs.sinks.files import writing
from deployrt.media.items import Item
from deployrt.vision.record import Record

Groups = Generator[list[Record], None, None]

_SPOOL = "a temporary file, in the folder that TMPDIR names"


class HeadStart:
    """Until ``catch_up``, a thread takes ``groups`` and spools what ``set_aside`` makes of each
    record. With no ``set_aside``, nothing is taken."""

    def __init__(self, groups: Groups, set_aside: Callable[[Record], Any] | None) -> None:
        self.groups = groups
        self._spool: IO[bytes] | None = None
        self._spooled = 0
        self._failure: BaseException | None = None
        self._is_wanted = False
        self._thread = threading.Thread(
            None, self._fill, "deployrt-spool", [set_aside], daemon=True
        )
        if set_aside:
            self._thread.start()

    def catch_up(self) -> Iterator[list[Record]]:
        """The records so far, with ``prepared`` and no result. The rest are left in ``groups``."""
        self._halt()
        if self._spool:
            self._spool.seek(0)
            for _ in range(self._spooled):
                yield [
                    Record(Item(source, bytes, *facts), size, None, error, None, extras, prepared)
                    for source, facts, size, error, extras, prepared in pickle.load(self._spool)
                ]
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._halt()
        self.groups.close()
        if self._spool:
            with suppress(OSError):
                self._spool.close()

    def _halt(self) -> None:
        self._is_wanted = True
        if self._thread.ident is not None:
            self._thread.join()

    def _fill(self, set_aside: Callable[[Record], Any]) -> None:
        try:
            with writing(_SPOOL):
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115
            while not self._is_wanted and (group := next(self.groups, None)):
                rows = [
                    (one.item.source, one.item[2:], one.size, one.error, one.extras, set_aside(one))
                    for one in group
                ]
                with writing(_SPOOL):
                    pickle.dump(rows, self._spool)
                    self._spool.flush()
                self._spooled += 1
        except BaseException as error:
            self._failure = error
