"""The process in which Paddle runs. Its first request loads the model; the others run it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from deployrt.backends.paddle.messages import Arrays, receive, send

_TOLERANCE = 1e-3
_SHARE_AT_THRESHOLDS = 1e-3  # Rounding may move a few values across a threshold in the graph.


def serve(replies: Any) -> None:
    """Answer requests from standard input until it closes."""
    predictor = plain = None
    while True:
        try:
            settings, feeds = receive(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        outputs: Arrays = {}
        try:
            if predictor is None:
                predictor = _load(settings)
                if settings["onednn"] and settings["verify"]:
                    plain = _load(settings | {"onednn": False})
            else:
                outputs = _run(predictor, feeds)
                if plain is not None:
                    check_agreement(outputs, _run(plain, feeds))
                    plain = None
        except Exception as error:  # Paddle raises all sorts.
            send(replies, {"error": f"{type(error).__name__}: {error}"}, {})
        else:
            send(replies, {}, outputs)


def check_agreement(outputs: Arrays, plain: Arrays) -> None:
    """oneDNN gets some models wrong with no error: on Paddle 3.1, PP-YOLO with a free size."""
    for name, expected in plain.items():
        found = outputs[name]
        if found.shape == expected.shape:
            slack = _TOLERANCE * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            wrong = ~np.isclose(found, expected, _TOLERANCE, slack, equal_nan=True)
            if wrong.sum() <= _SHARE_AT_THRESHOLDS * wrong.size:
                continue
        raise RuntimeError(f"oneDNN gives other values for {name!r} than Paddle's plain kernels")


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
    elif not settings["gpu"]:
        config.disable_mkldnn()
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
