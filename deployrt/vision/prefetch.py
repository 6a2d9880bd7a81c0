"""Feeding a model while the next images are being decoded."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

from deployrt.cores import usable_cores
from deployrt.errors import InputError
from deployrt.media.items import Item
from deployrt.media.memory import OutOfMemory, is_out_of_memory
from deployrt.vision.model import Model
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.record import Record

T = TypeVar("T")
Loaded = tuple[Record, Picture | None]  # A record with an error has no picture.


def run_ahead(jobs: Iterable[Callable[[], T]], threads: int) -> Generator[T, None, None]:
    """Each job's result, in order, from threads that stay a few jobs ahead of the caller."""
    started: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(threads, "deployrt-decode")
    try:
        for job in jobs:
            started.append(pool.submit(job))
            if len(started) > threads + 1:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, taken on a thread of their own."""
    with closing(run_ahead(repeat(partial(next, items, None)), threads=1)) as taken:
        while (item := next(taken)) is not None:
            yield item


def run_items(
    model: Model[Any],
    items: Iterable[Item],
    settings: Hashable,
    keep_pixels: bool = False,
    batch_size: int = 1,
) -> Generator[Record, None, None]:
    """A record for each item, in order. A bad item costs only its own result.

    Any other error than an ``InputError`` is raised, after the records before it.
    """
    load = partial(_load, model, keep_pixels)
    batch_size = min(batch_size, model.max_batch)
    waiting: deque[Loaded] = deque()
    fatal: list[Exception] = []

    def pictures() -> Iterator[Picture]:
        try:
            for record, picture in loaded:
                if isinstance(record.error, OutOfMemory):  # Perhaps its neighbour had taken it.
                    record, picture = load(record.item)
                waiting.append((record, picture))
                if picture is not None:
                    yield picture
                elif len(waiting) == 1:
                    return  # Nothing is in flight, so its error need not wait.
        except Exception as error:
            fatal.append(error)

    jobs = (partial(load, item) for item in items)
    with closing(run_ahead(jobs, threads=min(4, usable_cores()))) as loaded:
        while True:
            try:
                for result in model.run_many(_batches(pictures(), batch_size), settings, True):
                    while (record := waiting.popleft()[0]).error:
                        yield record
                    record.result = result
                    yield record
            except Exception as error:
                # Only single calls can tell which of the pictures in flight was refused.
                if not (waiting and (isinstance(error, InputError) or is_out_of_memory(error))):
                    raise
            if not waiting:
                break
            while waiting:
                yield _run_alone(model, settings, *waiting.popleft())
    if fatal:
        raise fatal[0]


def _load(model: Model[Any], keep_pixels: bool, item: Item) -> Loaded:
    record, picture = Record(item), None
    with _noting_errors(record):
        pixels = item.load()
        picture = model.accept(pixels)
        record.size, record.pixels = picture.size, pixels if keep_pixels else None
    return record, picture


def _batches(pictures: Iterable[Picture], size: int) -> Iterator[list[Picture]]:
    batch: list[Picture] = []
    for picture in pictures:
        if batch and picture.geometry.canvas != batch[0].geometry.canvas:
            yield batch
            batch = []
        batch.append(picture)
        if len(batch) == size:
            yield batch
            batch = []
    if batch:
        yield batch


def _run_alone(
    model: Model[Any], settings: Hashable, record: Record, picture: Picture | None
) -> Record:
    if picture is not None:
        with _noting_errors(record):
            (record.result,) = model.run_many([[picture]], settings, True)
    return record


@contextmanager
def _noting_errors(record: Record) -> Iterator[None]:
    """Make an error of the item's own its record's, with the file's name in it."""
    source = record.item.source
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            record.error = OutOfMemory.of(source)
        elif isinstance(error, InputError):
            # A new one, since the traceback holds the pixels.
            named = Path(source).name in str(error)
            record.error = InputError(str(error) if named else f"{source}: {error}")
        else:
            raise
