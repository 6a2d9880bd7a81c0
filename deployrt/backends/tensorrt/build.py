"""From a recipe to a serialized engine. A failed build raises."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager
from typing import Any

from deployrt.backends.tensorrt.progress import Progress
from deployrt.backends.tensorrt.recipe import Recipe
from deployrt.backends.tensorrt.timing import load_timings, save_timings
from deployrt.errors import BackendError
from deployrt.log import warn_once


def build_plan(recipe: Recipe, gpu: AbstractContextManager[None], why: str) -> bytes:
    """``gpu`` makes the CUDA context current, in the thread that builds."""
    graph = recipe.store.onnx(recipe.target)
    what = f"the {recipe.precision.upper()} TensorRT engine of {recipe.store.source.name}"
    progress = Progress(recipe.library, what, why)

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
    if recipe.precision == "fp16" and library.has_fp16_flag:
        config.set_flag(trt.BuilderFlag.FP16)
        # Preferred, not demanded: a layer with no FP16 kernel then runs in FP32.
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        _set_precisions(trt, network, graph)
    progress.watch(config)
    timings = None if library.is_rtx else load_timings(recipe, config)  # RTX times nothing.
    try:
        with library.explaining("build the engine"):
            plan = builder.build_serialized_network(network, config)
            if plan is None or not plan.nbytes:
                raise BackendError("the builder returned nothing")
    finally:
        if timings is not None:
            save_timings(recipe, config, timings)
    return bytes(plan)


def _configure(builder: Any, recipe: Recipe) -> Any:
    trt: Any = recipe.library.trt
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, recipe.option.max_workspace_size)
    config.clear_flag(trt.BuilderFlag.TF32)  # On by default, and only as precise as FP16.
    if recipe.library.is_series_8:
        # As in later versions: cuBLAS and cuDNN cost a gigabyte of memory and seldom win.
        own = (trt.TacticSource.EDGE_MASK_CONVOLUTIONS, trt.TacticSource.JIT_CONVOLUTIONS)
        config.set_tactic_sources(sum(1 << int(source) for source in own))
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


def _set_precisions(trt: Any, network: Any, graph: bytes) -> None:
    """Give layers the precisions that the FP16 graph pass would give their nodes.

    That keeps box decoding and sampling coordinates in FP32, and spares the builder timing the
    FP32 kernels of the other layers.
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
