"""How many copies of a model to serve, which depends on where it really runs."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from deployrt.cores import usable_cores
from deployrt.log import logger
from deployrt.option import Device, RuntimeOption

if TYPE_CHECKING:
    from deployrt.vision.composite_spec import Spec
    from deployrt.vision.model import Model

# Two copies on half the cores each do more in all than one on all of them. A GPU gets one,
# which keeps several batches in flight: a second would only compete for the GIL.
CPU_REPLICAS = 2


def load_replicas(
    spec: Spec, option: RuntimeOption, asked: int | None, loaded: ExitStack
) -> list[Model[Any]]:
    """Load ``asked`` copies, or as many as suit the device. ``loaded`` closes them."""
    # Not at the top, since the command's help reads CPU_REPLICAS.
    from deployrt.chain import CANDIDATES
    from deployrt.vision.job_option import ENDLESS, option_for_job
    from deployrt.vision.loader import start_model

    said: set[str] = set()

    def copies(count: int, option: RuntimeOption) -> list[Model[Any]]:
        with _without_repeats(said):
            return [loaded.enter_context(start_model(spec, option)) for _ in range(count)]

    threads = option.cpu_thread_num if option.cpu_thread_num > 0 else usable_cores()
    on_cpu = asked or min(CPU_REPLICAS, threads)
    if option.device == Device.GPU:
        batched = option_for_job(spec, option, ENDLESS, flag="--max-batch")
        (first,) = copies(1, batched)
        report = first.report
        running = CANDIDATES[report.chosen.backend]
        if running.device == Device.GPU or report.building or on_cpu == 1:
            return [first, *copies((asked or 1) - 1, batched)]
        first.close()  # It has taken every thread.
        option = running.pin(option)
    if on_cpu > 1:
        option = copy.deepcopy(option)
        option.cpu_thread_num = max(threads // on_cpu, 1)
    return copies(on_cpu, option)


@contextmanager
def _without_repeats(said: set[str]) -> Iterator[None]:
    """Each copy would log what the first did."""

    def is_new(record: logging.LogRecord) -> bool:
        known = len(said)
        said.add(record.getMessage())
        return len(said) > known

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
