"""From a recipe to a serialized engine. A failed build raises."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from deployrt.backends.tensorrt import rtx
from deployrt.backends.tensorrt.integers import warn_of_costs
from deployrt.backends.tensorrt.progress import Progress
from deployrt.backends.tensorrt.recipe import Recipe
from deployrt.backends.tensorrt.timing import load_timings, save_timings
from deployrt.cuda.tensorrt import TensorRT
from deployrt.errors import BackendError
from deployrt.log import logger, warn_once
from deployrt.option.backends import TrtOption

# TensorRT skips each kernel that needs too much, and then reports only that none is left.
_MAY_BE_THE_WORKSPACE = re.compile("workspace|could not find any implementation", re.IGNORECASE)


def build_plan(recipe: Recipe, gpu: AbstractContextManager[None], why: str) -> bytes:
    """``gpu`` makes the CUDA context current, in the thread that builds."""
    graph = recipe.store.onnx(recipe.target)
    what = f"the {recipe.precision.upper()} TensorRT engine of {recipe.store.source.name}"
    progress = Progress(recipe.library, what, why, not recipe.option.build_in_background)

    def build() -> bytes:
        with gpu:
            return _build(recipe, graph, progress)

    return progress.run(build)


def _build(recipe: Recipe, graph: bytes, progress: Progress) -> bytes:
    library = recipe.library
    trt: Any = library.trt
    with library.explaining("start its builder"):
        builder = trt.Builder(library.log)
    kinds = trt.NetworkDefinitionCreationFlag
    kind = kinds.EXPLICIT_BATCH if library.has_fp16_flag else kinds.STRONGLY_TYPED
    network = builder.create_network(1 << int(kind))
    parser = trt.OnnxParser(network, library.log)  # It holds the weights until the build ends.
    if not parser.parse(graph):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT {library.version} could not parse the network: {errors}")

    config = _configure(builder, recipe)
    if recipe.target.symmetric_int8:
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # To count INT8 layers.
        if library.has_fp16_flag:
            config.set_flag(trt.BuilderFlag.INT8)
        warn_of_costs(graph, recipe.store.source.name)
    if recipe.precision.endswith("fp16") and library.has_fp16_flag:
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        _set_precisions(trt, network, graph, recipe.target.symmetric_int8)
    progress.watch(config)
    timings = None if library.is_rtx else load_timings(recipe, config)  # RTX times nothing.
    try:
        attempt = partial(_serialize, library, builder, network, config)
        if recipe.precision == "fp16" and library.is_series_8:
            attempt = partial(_in_the_set_precisions_first, trt, config, attempt)
        return _with_enough_workspace(recipe, builder, config, attempt)
    finally:
        if timings is not None:
            save_timings(recipe, config, timings)


def _serialize(library: TensorRT, builder: Any, network: Any, config: Any) -> bytes:
    with library.explaining("build the engine"):
        plan = builder.build_serialized_network(network, config)
        if plan is None or not plan.nbytes:
            raise BackendError("the builder returned nothing")
    return bytes(plan)


def _in_the_set_precisions_first(trt: Any, config: Any, attempt: Callable[[], bytes]) -> bytes:
    """Told only to prefer them, the builder compiles and times each layer in both precisions."""
    config.clear_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    try:
        return attempt()
    except BackendError as error:
        logger.info("Building again, with FP32 for layers that have no FP16 kernel: %s", error)
    config.clear_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
    return attempt()


def _with_enough_workspace(
    recipe: Recipe, builder: Any, config: Any, attempt: Callable[[], bytes]
) -> bytes:
    """The default workspace suits a small GPU, so it gives way where a layer cannot do with it."""
    limit = recipe.option.max_workspace_size
    trt: Any = recipe.library.trt
    try:
        return attempt()
    except BackendError as error:
        if not _MAY_BE_THE_WORKSPACE.search(error.reason):
            raise
        shortage = f"A layer may need more than the workspace of {limit / 2**20:g} MiB"
        if limit != TrtOption().max_workspace_size:
            cure = f"{shortage}: raise option.trt_option.max_workspace_size."
            raise BackendError(error.reason, cure) from error
    logger.warning("%s. Building again with all of the GPU's memory allowed.", shortage)
    # A new configuration's limit is the size of the GPU.
    pool = trt.MemoryPoolType.WORKSPACE
    config.set_memory_pool_limit(pool, builder.create_builder_config().get_memory_pool_limit(pool))
    try:
        return attempt()
    except BackendError as error:
        cure = "If the GPU's memory is short, lower max_batch_size or the largest shape."
        raise BackendError(error.reason, cure) from error


def _configure(builder: Any, recipe: Recipe) -> Any:
    trt: Any = recipe.library.trt
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, recipe.option.max_workspace_size)
    config.clear_flag(trt.BuilderFlag.TF32)  # On by default, and only as precise as FP16.
    if recipe.library.is_series_8:
        # As in later versions: cuBLAS and cuDNN cost a gigabyte of memory and seldom win.
        own = (trt.TacticSource.EDGE_MASK_CONVOLUTIONS, trt.TacticSource.JIT_CONVOLUTIONS)
        config.set_tactic_sources(sum(1 << int(source) for source in own))
    if recipe.library.is_rtx:
        rtx.configure_build(trt, config)
    if (level := recipe.option.optimization_level) is not None:
        if hasattr(config, "builder_optimization_level"):
            config.builder_optimization_level = level
        else:
            warn_once("trt_option.optimization_level has no effect before TensorRT 8.6")
    varying = {name: shapes for name, shapes in recipe.profile.items() if not shapes.is_fixed}
    if varying:
        profile = builder.create_optimization_profile()
        for name, shapes in varying.items():
            profile.set_shape(name, shapes.min, shapes.opt, shapes.max)
        config.add_optimization_profile(profile)
    return config


def _set_precisions(trt: Any, network: Any, graph: bytes, quantised: bool) -> None:
    """Give layers the precisions that the FP16 graph pass would give their nodes.

    That keeps box decoding and sampling coordinates in FP32. The other layers of a ``quantised``
    network are left to its quantisers.
    """
    import onnx

    from deployrt.graph.precision import FLOAT32_NODES_KEY

    model = onnx.load_from_string(graph)
    nodes = {node.name for node in model.graph.node}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    full_nodes = set(json.loads(metadata.get(FLOAT32_NODES_KEY, "[]")))
    full_tensors: set[str] = set()
    chosen = []
    for layer in map(network.get_layer, range(network.num_layers)):
        inputs = [one for one in map(layer.get_input, range(layer.num_inputs)) if one is not None]
        outputs = list(map(layer.get_output, range(layer.num_outputs)))
        if any(output.dtype != trt.float32 for output in outputs):
            continue
        # The parser adds layers of its own within a node. They follow what they read.
        follows = layer.name not in nodes and any(one.name in full_tensors for one in inputs)
        if layer.name in full_nodes or follows:
            precision = trt.float32
            full_tensors.update(output.name for output in outputs)
        elif quantised:
            continue
        elif layer.name in nodes and inputs and not any(o.is_network_output for o in outputs):
            precision = trt.float16
        else:
            continue
        chosen.append((layer, precision))
    # Set last, because setting a type changes the types that later layers report.
    for layer, precision in chosen:
        layer.precision = precision
        for index in range(layer.num_outputs):
            layer.set_output_type(index, precision)
