"""The option that suits a whole job."""

from __future__ import annotations

import math

from deployrt.backends.base import LoadRequest
from deployrt.chain.batch_size import builds_for, choose_batch
from deployrt.errors import UnsupportedModelError
from deployrt.formats.engine import EngineSource
from deployrt.formats.traced_batch import traced_batch
from deployrt.option import RuntimeOption
from deployrt.runtime.core import own_copy
from deployrt.vision.composite_spec import CompositeSpec, Spec
from deployrt.vision.pipeline.inputs import Inputs

ENDLESS = math.inf  # The length of a server's job.
LONG_JOB = 256  # Below this many images, setting up batches takes longer than they save.


def option_for_job(
    spec: Spec, option: RuntimeOption, length: float, flag: str = "--batch-size"
) -> RuntimeOption:
    """The option with the batch size for ``length`` images, unless the user has chosen shapes.

    ``flag`` is how the user would choose, for the messages.
    """
    if isinstance(spec, CompositeSpec):  # Its parts batch pieces of one image, whatever the job.
        return option
    store, chosen = spec.store, option.trt_option
    if chosen.requested_batch_size is not None or chosen.shapes:
        return option
    if isinstance(store.source, EngineSource) or traced_batch(store.info.metadata):
        return option
    inputs = Inputs(spec)
    builds = builds_for(LoadRequest(store, option, inputs.ranges(), inputs.sample))
    try:
        batch = choose_batch(builds, store.source.name, length >= LONG_JOB, flag) if builds else 1
    except UnsupportedModelError:  # It has no graph to build from. Starting it says so.
        return option
    if batch > 1:
        option = own_copy(option)
        option.trt_option.max_batch_size = batch
    return option
