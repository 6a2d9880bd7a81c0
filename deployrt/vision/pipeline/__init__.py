"""From images to results, on the host or without leaving the GPU."""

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
    on_cpu = f"{spec.store.source.name} does its {spec.decoder.fused_work} on the CPU"
    if reason := why_not_fused(spec):
        logger.info("%s, because %s", on_cpu, reason)
        return HostPipeline(spec, network)
    try:
        return DevicePipeline(spec, network, network.session)
    except BackendError as error:
        if network.request.option.strict:
            raise
        warn_once(f"{on_cpu}, which is slower: {error}")
        return HostPipeline(spec, network)
