"""The option that suits a whole job."""

from __future__ import annotations

import math

from deployrt.backends.base import LoadRequest
from deployrt.chain.batch_size import builds_for, choose_batch
from deployrt.cores import backend_threads, usable_cores
from deployrt.errors import UnsupportedModelError
from deployrt.formats.engine import EngineSource
from deployrt.formats.traced_batch import traced_batch
from deployrt.option import Backend, Device, RuntimeOption
from deployrt.runtime.core import own_copy
from deployrt.vision.composite_spec import CompositeSpec, Spec
from deployrt.vision.pipeline.inputs import Inputs

ENDLESS = math.inf  # The length of a server's job.
LONG_JOB = 256  # Below this many images, setting up batches takes longer than they save.
_MOST_STREAMS = 8
_PIXELS_OF_STREAMS = 4_000_000  # Each has its own activations, a few hundred bytes a pixel.
_PICTURES_A_STREAM = 4  # With fewer, the streams that end first would idle the gain away.


def option_for_job(
    spec: Spec, option: RuntimeOption, length: float, flag: str = "--batch-size"
) -> RuntimeOption:
    """The option with the batch size or the CPU streams for ``length`` images, unless the user
    has chosen them.

    ``flag`` is how the user would choose, for the messages.
    """
    if isinstance(spec, CompositeSpec):  # Its parts batch pieces of one image, whatever the job.
        return option
    if option.device == Device.CPU and option.backend in (Backend.UNKOWN, Backend.OPENVINO):
        return _with_streams(Inputs(spec), option, length)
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


def _with_streams(inputs: Inputs, option: RuntimeOption, length: float) -> RuntimeOption:
    """Cores that each run a picture of their own never wait for one another. A picture then takes
    longer, which would show in a camera's or a server's answers."""
    chosen, shapes = option.openvino_option, inputs.ranges().get(inputs.image.name)
    is_left_open = chosen.num_streams == 1 and chosen.hint == "UNDEFINED"
    if not is_left_open or option.pick_fastest or length == ENDLESS or shapes is None:
        return option
    threads = max(chosen.cpu_thread_num, 0) or max(option.cpu_thread_num, 0)
    threads = threads or backend_threads() or usable_cores()
    pixels = math.prod(shapes.max) // 3
    most = min(_MOST_STREAMS, _PIXELS_OF_STREAMS // pixels, int(length) // _PICTURES_A_STREAM)
    streams = max((count for count in range(1, most + 1) if threads % count == 0), default=1)
    if streams > 1:
        option = own_copy(option)
        option.openvino_option.num_streams = streams
    return option
