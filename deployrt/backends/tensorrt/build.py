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
    graph = recipe.model.onnx(recipe.target)
    what = f"the {recipe.precision.upper()} TensorRT engine of {recipe.model.source.name}"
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
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        _pin_float32_layers(trt, network, graph)
    selector = _set_effort(trt, config, recipe.option.optimization_level)
    progress.watch(config)
    # TensorRT-RTX times nothing, and a selector excludes the timing cache.
    timings = None if library.is_rtx or selector else load_timings(recipe, config)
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
    varying = {name: shapes for name, shapes in recipe.profile.items() if not shapes.is_fixed}
    if varying:
        profile = builder.create_optimization_profile()
        for name, shapes in varying.items():
            profile.set_shape(name, shapes.min, shapes.opt, shapes.max)
        config.add_optimization_profile(profile)
    return config


def _pin_float32_layers(trt: Any, network: Any, graph: bytes) -> None:
    """Keep box decoding and sampling coordinates in FP32, as the FP16 graph pass does."""
    import onnx

    from deployrt.graph.precision import FLOAT32_NODES_KEY

    model = onnx.load_from_string(graph)
    nodes = {node.name for node in model.graph.node}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    pinned_nodes = set(json.loads(metadata.get(FLOAT32_NODES_KEY, "[]")))
    pinned_tensors: set[str] = set()
    for layer in map(network.get_layer, range(network.num_layers)):
        inputs = [one for one in map(layer.get_input, range(layer.num_inputs)) if one is not None]
        outputs = list(map(layer.get_output, range(layer.num_outputs)))
        # The parser adds layers of its own within a node. They follow what they read.
        follows = layer.name not in nodes and any(one.name in pinned_tensors for one in inputs)
        if (layer.name in pinned_nodes or follows) and all(o.dtype == trt.float32 for o in outputs):
            layer.precision = trt.float32
            for index, output in enumerate(outputs):
                layer.set_output_type(index, trt.float32)
                pinned_tensors.add(output.name)


def _set_effort(trt: Any, config: Any, level: int | None) -> Any:
    """Returns the selector that stands in for level 0 on 8.5, which the caller must keep alive."""
    if level is None:
        return None
    if hasattr(config, "builder_optimization_level"):
        config.builder_optimization_level = level
        return None
    if level > 0:
        warn_once(f"TensorRT 8.5 has no optimization level {level}, so it uses its default")
        return None

    class FirstKernel(trt.IAlgorithmSelector):
        def select_algorithms(self, context: Any, choices: Any) -> list[int]:
            return [0]

        def report_algorithms(self, contexts: Any, choices: Any) -> None:
            pass

    config.algorithm_selector = selector = FirstKernel()
    return selector
