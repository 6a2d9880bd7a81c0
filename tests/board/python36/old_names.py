"""Runs a script with a ``tensorrt`` that has only what TensorRT 8.0 or 8.2 has.

Usage: old_names.py 8.0|8.2 SCRIPT [ARGUMENT...]. Each builder flag that is set is told on stderr.
The names are those of python/src in NVIDIA/TensorRT, at the tags 8.0.1 and 8.2.1.
"""

import os
import runpy
import sys

import tensorrt

NAMES = {
    "tensorrt": """__version__ Builder BuilderFlag ILogger Logger NetworkDefinitionCreationFlag
        OnnxParser Runtime TacticSource float16 float32 init_libnvinfer_plugins int32""",
    "BuilderFlag": "FP16 STRICT_TYPES TF32",
    "NetworkDefinitionCreationFlag": "EXPLICIT_BATCH",
    "TacticSource": "CUBLAS CUBLAS_LT CUDNN",
    "Builder": "build_serialized_network create_builder_config create_network",
    "IBuilderConfig": """clear_flag create_timing_cache get_tactic_sources max_workspace_size
        set_flag set_tactic_sources set_timing_cache""",
    "ITimingCache": "combine serialize",
    "OnnxParser": "get_error num_errors parse",
    "INetworkDefinition": "get_layer num_layers",
    "ILayer": "get_input get_output name num_inputs num_outputs precision set_output_type",
    "ITensor": "dtype is_network_output name",
    "Runtime": "deserialize_cuda_engine",
    "ICudaEngine": """binding_is_input create_execution_context get_binding_dtype get_binding_name
        get_binding_shape num_bindings""",
    "IExecutionContext": "execute_v2",
}


class Proxy:
    def __init__(self, real, kind):
        vars(self).update(_real=real, _kind=kind)

    def __getattr__(self, name):
        self._check(name)
        value = getattr(self._real, name)
        if isinstance(value, type):
            return Proxy(value, name) if name in NAMES else value
        return (lambda *arguments: call(name, value, arguments)) if callable(value) else value

    def __setattr__(self, name, value):
        self._check(name)
        setattr(self._real, name, value)

    def __call__(self, *arguments):
        return call(self._kind, self._real, arguments)

    def _check(self, name):
        if name not in NAMES[self._kind].split():
            raise AttributeError(f"{self._kind}.{name} is not known to be in this TensorRT")


def call(name, function, arguments):
    if name == "set_flag":
        sys.stderr.write(f"set_flag({arguments[0]})\n")
    result = function(*(one._real if isinstance(one, Proxy) else one for one in arguments))
    kinds = [kind.__name__ for kind in type(result).__mro__ if kind.__name__ in NAMES]
    return Proxy(result, kinds[0]) if kinds else result


if __name__ == "__main__":
    series, sys.argv = sys.argv[1], sys.argv[2:]
    NAMES["BuilderFlag"] += {"8.0": "", "8.2": " PREFER_PRECISION_CONSTRAINTS"}[series]
    sys.modules["tensorrt"] = Proxy(tensorrt, "tensorrt")
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
