"""From images to rows of detections, on the host or without leaving the GPU."""

from __future__ import annotations

from deployrt.backends.base import DeviceSession
from deployrt.errors import BackendError
from deployrt.log import logger, warn_once
from deployrt.runtime.network import Network
from deployrt.vision.pipeline.base import Pipeline
from deployrt.vision.pipeline.device import DevicePipeline, why_not_fused
from deployrt.vision.pipeline.host import HostPipeline
from deployrt.vision.pipeline.spec import ModelSpec


def open_pipeline(spec: ModelSpec, network: Network) -> Pipeline:
    """The fused GPU path wherever it is possible."""
    if not isinstance(network.session, DeviceSession):
        return HostPipeline(spec, network)
    name = spec.store.source.name
    if reason := why_not_fused(spec):
        logger.info("%s does its preprocessing and NMS on the CPU, because %s", name, reason)
        return HostPipeline(spec, network)
    try:
        return DevicePipeline(spec, network, network.session)
    except BackendError as error:
        if network.request.option.strict:
            raise
        warn_once(f"{name} does its preprocessing and NMS on the CPU, which is slower: {error}")
        return HostPipeline(spec, network)
