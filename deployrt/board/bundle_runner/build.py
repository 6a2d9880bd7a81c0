"""From the ONNX file to a serialized engine."""

import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Optional, Set

from .cache import Entry, MissError
from .errors import BundleError, log
from .library import TensorRT
from .settings import Network

REVISION = 1  # Raise it when this file would make another engine from the same recipe.
_NOTICE_SECONDS = 60


class Recipe(NamedTuple):
    file: Path
    network: Network
    fp16: bool
    workspace: int  # MiB.
    use_cudnn: bool
    timing_cache: Optional[Path]  # Timings to start from.


def build_plan(library: TensorRT, recipe: Recipe, saved_timings: Entry) -> bytes:
    """All that the builder holds is freed on return, which leaves room to load the plan."""
    trt = library.trt
    builder = trt.Builder(library.logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    parser = trt.OnnxParser(network, library.logger)  # It holds the weights during the build.
    if not parser.parse(recipe.file.read_bytes()):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BundleError(f"TensorRT {library.version} could not parse {recipe.file}: {errors}")

    config = builder.create_builder_config()
    config.max_workspace_size = recipe.workspace << 20
    config.clear_flag(trt.BuilderFlag.TF32)  # On by default, and only as precise as FP16.
    if recipe.fp16:
        config.set_flag(trt.BuilderFlag.FP16)
        # Without one of these a layer's precision is only a hint. 8.0 has just the second.
        binding = getattr(trt.BuilderFlag, "PREFER_PRECISION_CONSTRAINTS", None)
        config.set_flag(trt.BuilderFlag.STRICT_TYPES if binding is None else binding)
        _pin_precisions(trt, network, recipe.network)
    timings = _load_timings(config, saved_timings, recipe.timing_cache)

    def attempt(tactic_sources: int) -> Any:
        config.set_tactic_sources(tactic_sources)
        with _showing_life():
            plan = builder.build_serialized_network(network, config)
        _save_timings(timings, saved_timings)
        return plan

    every_source, plan = config.get_tactic_sources(), None
    if not recipe.use_cudnn:
        # They take 400 MB of a Nano's memory, in every process that loads the engine.
        costly = (trt.TacticSource.CUBLAS, trt.TacticSource.CUBLAS_LT, trt.TacticSource.CUDNN)
        plan = attempt(every_source & ~sum(1 << int(source) for source in costly))
        if plan is None:  # An old GPU may have no other kernel for some layer.
            log.warning(library.failure("build without cuDNN and cuBLAS", "Trying with them."))
    if plan is None:
        plan = attempt(every_source)
    if plan is None:
        cure = "If it lacked memory, close other programs. If workspace, raise --workspace."
        raise library.failure("build the engine", cure)
    return bytes(plan)


def _pin_precisions(trt: Any, network: Any, settings: Network) -> None:
    """Only a node's main layer has its name. The parser's other layers follow what they read."""
    full, half = set(settings.float32_nodes), set(settings.float16_nodes)
    full_tensors: Set[str] = set()
    pins = []
    for position in range(network.num_layers):
        layer = network.get_layer(position)
        read = (layer.get_input(index) for index in range(layer.num_inputs))
        sources = {tensor.name for tensor in read if tensor is not None}
        results = [layer.get_output(index) for index in range(layer.num_outputs)]
        if not all(tensor.dtype == trt.float32 for tensor in results):
            continue
        if layer.name in half:
            if sources and not any(tensor.is_network_output for tensor in results):
                pins.append((layer, trt.float16))
        elif layer.name in full or sources & full_tensors:
            full_tensors.update(tensor.name for tensor in results)
            pins.append((layer, trt.float32))
    if full and not full_tensors and settings.precision == "fp32":
        raise BundleError("TensorRT has none of the layers that must stay FP32. Turn FP16 off.")
    for layer, precision in pins:  # Last, since a pin changes the types that later layers report.
        layer.precision = precision
        for index in range(layer.num_outputs):
            layer.set_output_type(index, precision)


def _load_timings(config: Any, saved: Entry, seed: Optional[Path]) -> Any:
    """The result must outlive the build."""
    timings = config.create_timing_cache(b"")

    def add(data: bytes) -> bool:
        more = config.create_timing_cache(data)
        if more is not None:
            timings.combine(more, True)  # Another GPU's can cost speed, but no right answer.
        return more is not None

    with suppress(MissError):
        add(saved.read())
    try:
        if seed is not None and not add(seed.read_bytes()):
            log.warning("%s is not a timing cache of this TensorRT, so it is not used", seed)
    except OSError as error:
        raise BundleError(f"Cannot read the timing cache {seed}: {error.strerror}") from error
    config.set_timing_cache(timings, True)
    return timings


def _save_timings(timings: Any, saved: Entry) -> None:
    measured = timings.serialize()
    try:
        if measured is not None:
            saved.write(bytes(measured))
    except BundleError as error:  # That costs a later build time, and must not cost this one.
        log.warning(error)


@contextmanager
def _showing_life() -> Iterator[None]:
    done, start = threading.Event(), time.monotonic()

    def tell() -> None:
        while not done.wait(_NOTICE_SECONDS):
            log.warning("Still building after %.0f s", time.monotonic() - start)

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        done.set()
