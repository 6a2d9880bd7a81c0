"""Image files through Ray Data."""

from __future__ import annotations

import copy
import logging
import math
import os
import pickle
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from types import ModuleType
from typing import Any, TypeVar

from deployrt.errors import BackendError, InputError, OptionError
from deployrt.extras import require
from deployrt.log import logger, warn_once
from deployrt.option import RuntimeOption
from deployrt.option.checks import optional, whole
from deployrt.scaleout.attempts import MAX_ATTEMPTS, Attempts
from deployrt.scaleout.placement import Placement, place
from deployrt.scaleout.session import ray_session
from deployrt.scaleout.worker import Annotate, Job, Reply, Size, Worker
from deployrt.vision.pipeline.decoder import Use

FILES_PER_TASK = 16  # What a killed worker costs, and how often results arrive.
MAX_TASKS = 10_000
_FILE_KEYWORDS = ("config_file", "labels", "label_path")  # Of ``load``.

P = TypeVar("P", bound="str | os.PathLike[str]")


def predict_files(
    paths: Iterable[P],
    model: str | os.PathLike[str],
    option: RuntimeOption | None = None,
    address: str | None = None,
    conf_threshold: float | None = None,
    nms_iou_threshold: float | None = None,
    workers: int | None = None,
    annotate: Annotate | None = None,
    *,
    use: Use = "call",
    load_keywords: Mapping[str, Any] | None = None,
    **keywords: float | None,
) -> Generator[tuple[P, Any, Size | None], None, None]:
    """Yield each path with its result and (height, width), in order, from a model on each worker.

    An unreadable file gives its ``InputError`` and no size. ``annotate(absolute path, image,
    result)`` runs on the worker, and again for the same file if that worker dies. ``use`` and
    ``keywords`` go to the model's ``settings_for``, and ``load_keywords`` to ``load``.
    """
    if isinstance(paths, str | os.PathLike):
        raise OptionError(f"paths must be a list of files, not the single path {paths}")
    files = list(paths)
    optional(whole(1))("workers", workers)
    if not files:
        return
    option = copy.deepcopy(option) or RuntimeOption()
    source = os.path.abspath(model) if os.path.exists(model) else os.fspath(model)
    keywords |= {"conf_threshold": conf_threshold, "nms_iou_threshold": nms_iou_threshold}
    require("ray.data", "ray")
    with ray_session(address) as ray, _quiet_ray_data():
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        placement = place(nodes, option, workers, len(files))
        if placement.gpus and option.device_id:
            warn_once("Ray gives each worker its GPU. Choose GPUs with CUDA_VISIBLE_DEVICES.")
            option.device_id = 0
        if option.gpu_optional and not placement.gpus:
            option.use_cpu()  # A worker must not take a GPU that Ray has not given it.
        option.cpu_thread_num = placement.threads
        logger.info("Running on %d Ray worker(s)", placement.workers)
        job = Job(source, option, _for_any_folder(load_keywords or {}), use, keywords, annotate)
        with closing(_replies(ray, files, job, placement)) as replies:
            for path, (found, size, warnings) in zip(files, replies, strict=True):
                for message in warnings:
                    warn_once(message)
                if isinstance(found, Exception) and not isinstance(found, InputError):
                    raise found
                yield path, found, size


def _for_any_folder(load_keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A worker has another working folder."""
    return {
        name: os.path.abspath(os.path.expanduser(value))
        if name in _FILE_KEYWORDS and isinstance(value, str | os.PathLike) and value
        else value
        for name, value in load_keywords.items()
    }


def _replies(
    ray: ModuleType, files: Sequence[Any], job: Job, placement: Placement
) -> Generator[Reply, None, None]:
    # As bytes, since Arrow refuses a name that is not UTF-8.
    rows = [
        {"index": i, "path": os.fsencode(os.path.abspath(path))} for i, path in enumerate(files)
    ]
    tasks = max(math.ceil(len(rows) / FILES_PER_TASK), 4 * placement.workers)
    dataset = ray.data.from_items(rows, override_num_blocks=min(tasks, len(rows), MAX_TASKS))
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = False
    dataset.context.max_consecutive_actor_init_deaths = MAX_ATTEMPTS
    attempts = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Attempts).remote()
    dataset = dataset.map(
        Worker,
        fn_constructor_args=(job, attempts),
        compute=ray.data.ActorPoolStrategy(size=placement.workers),
        num_cpus=placement.cpus,
        num_gpus=placement.gpus,
    )
    try:
        for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
            yield from map(pickle.loads, batch["reply"].to_pylist())
    except ray.exceptions.RayError as error:
        raise BackendError(f"The run on Ray failed: {error}") from error
    finally:
        ray.kill(attempts)


@contextmanager
def _quiet_ray_data() -> Iterator[None]:
    wanted = {"ray.data": logging.WARNING, "ray.data._internal.progress": logging.ERROR}
    with ExitStack() as stack:
        for name, level in wanted.items():
            log = logging.getLogger(name)
            stack.callback(log.setLevel, log.level)
            log.setLevel(level)
        yield
