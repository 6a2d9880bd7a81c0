"""Choosing the batch size of a backend that builds for one, and takes minutes to do so."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial

from deployrt.backends.base import Builds, LoadRequest
from deployrt.chain.free_batch import with_free_batch
from deployrt.chain.order import candidates_for
from deployrt.errors import BackendError
from deployrt.log import logger, warn_once

USUAL_BATCH = 16


def builds_for(request: LoadRequest) -> Builds | None:
    """Those of the backend that will run the request, or None if it builds for no batch size."""
    candidates = candidates_for(request.option)
    while any(one.builds_per_batch for one in candidates):
        first = candidates.pop(0)
        try:
            first.probe()
            return first.builds(partial(_for_batch, request)) if first.builds_per_batch else None
        except BackendError:  # Starting the model reports it.
            continue
    return None


def _for_batch(request: LoadRequest, batch: int) -> LoadRequest:
    option = copy.deepcopy(request.option)
    option.trt_option.max_batch_size = batch
    return with_free_batch(replace(request, option=option))


def choose_batch(builds: Builds, name: str, is_long: bool, flag: str) -> int:
    """Whatever is saved comes before a build."""
    if not is_long and builds.is_saved(1):
        return 1
    sizes = sorted(builds.likely_saved() - {1}, key=lambda size: abs(size - USUAL_BATCH))
    if saved := next(filter(builds.is_saved, sizes), None):
        if not is_long:
            logger.info(
                "%s uses its saved engine for batches. %s 1 builds one for single images, which "
                "is a little quicker at them.",
                name,
                flag,
            )
        return saved
    if not is_long or not builds.suits(USUAL_BATCH):
        return 1
    if builds.is_saved(1):
        warn_once(
            f"{name} uses its saved engine for single images. {flag} {USUAL_BATCH} builds one for "
            "batches, which takes minutes once and is faster at many images."
        )
        return 1
    logger.info("%s is built for batches of %d. %s sets another size.", name, USUAL_BATCH, flag)
    return USUAL_BATCH
