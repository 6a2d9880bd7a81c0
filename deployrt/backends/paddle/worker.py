"""The process in which Paddle runs. Each request loads, runs or drops one of its predictors."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from deployrt.backends.messages import Arrays, receive, send


def serve(replies: Any) -> None:
    """Answer requests from standard input until it closes."""
    predictors: dict[bool, Any] = {}  # By whether it is the plain twin.
    while True:
        try:
            request, feeds = receive(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        outputs: Arrays = {}
        try:
            if request["action"] == "run":
                outputs = _run(predictors[request["twin"]], feeds)
            else:
                predictors.pop(request["twin"], None)
                if request["action"] == "load":
                    predictors[request["twin"]] = _load(request)
        except Exception as error:  # Paddle raises all sorts.
            send(replies, {"error": f"{type(error).__name__}: {error}"}, {})
        else:
            send(replies, {}, outputs)


def _load(settings: Mapping[str, Any]) -> Any:
    from paddle import inference

    config = inference.Config(settings["program"], settings["weights"])
    if settings["gpu"]:
        config.enable_use_gpu(settings["gpu_mem_init_size"], settings["device_id"])
    else:
        config.disable_gpu()
        config.set_cpu_math_library_num_threads(settings["threads"])
    if settings["onednn"]:
        config.enable_mkldnn()
        # Without a bound, oneDNN keeps its kernels for every input size that it ever saw.
        config.set_mkldnn_cache_capacity(settings["mkldnn_cache_size"])
        if settings["onednn_operators"]:
            config.set_mkldnn_op(set(settings["onednn_operators"]))
    elif not settings["gpu"]:
        config.disable_mkldnn()
    if settings["plain"]:
        config.switch_ir_optim(False)
    # This pass exists only for the .pdmodel format.
    if settings["enable_memory_optimize"] and not settings["program"].endswith(".json"):
        config.enable_memory_optim()
    if not settings["enable_log_info"]:
        config.disable_glog_info()
    for name in settings["deleted_passes"]:
        config.delete_pass(name)
    predictor = inference.create_predictor(config)
    if settings["gpu"] and not config.use_gpu():
        raise RuntimeError("this build of Paddle would run on the CPU")
    return predictor


def _run(predictor: Any, feeds: Arrays) -> Arrays:
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    if predictor.run() is False:
        raise RuntimeError("Paddle's predictor reported a failure")
    names = predictor.get_output_names()
    return {name: predictor.get_output_handle(name).copy_to_cpu() for name in names}
