"""Stands for TensorRT 8, to test what surrounds it. It says nothing about TensorRT itself.

The folder RECORDING has layers.json, which the parser reports, and inputs.npz and outputs.npz:
an engine checks that it was given the first, and gives the second. Each build is appended to
builds.jsonl there. FAULT names a step that is to fail.
"""

import ctypes
import enum
import json
import os
import weakref
from pathlib import Path

import numpy as np

__version__ = os.environ.get("TENSORRT", "8.0.1.6")
RECORDING, FAULT = Path(os.environ["RECORDING"]), os.environ.get("FAULT")

DataType = enum.IntEnum("DataType", "FLOAT HALF INT8 INT32", start=0)
float32, float16, int32 = DataType.FLOAT, DataType.HALF, DataType.INT32
BuilderFlag = enum.Enum("BuilderFlag", "FP16 STRICT_TYPES TF32 PREFER_PRECISION_CONSTRAINTS")
TacticSource = enum.IntEnum("TacticSource", "CUBLAS CUBLAS_LT CUDNN EDGE_MASK", start=0)
NetworkDefinitionCreationFlag = enum.IntEnum("Creation", "EXPLICIT_BATCH", start=0)

_builders = weakref.WeakSet()


def _need_context():
    assert ctypes.CDLL("libcuda.so.1").cuCtxSynchronize() == 0, "no context is current"


def init_libnvinfer_plugins(logger, namespace):
    return True


class ILogger:
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = range(5)


class Logger(ILogger):
    pass


class ITensor:
    def __init__(self, name, dtype="FLOAT", is_network_output=False):
        self.name, self.dtype, self.is_network_output = name, DataType[dtype], is_network_output


class ILayer:
    def __init__(self, name, inputs, outputs):
        self.name, self.precision, self.output_types = name, None, {}
        self.num_inputs, self.num_outputs = len(inputs), len(outputs)
        self.get_input = [name and ITensor(name) for name in inputs].__getitem__
        self.get_output = [ITensor(*output) for output in outputs].__getitem__
        self.set_output_type = self.output_types.__setitem__


class INetworkDefinition:
    def get_layer(self, index):
        return self.layers[index]


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        layers = json.loads((RECORDING / "layers.json").read_text())
        network.layers, network.num_layers = [ILayer(*layer) for layer in layers], len(layers)

    def parse(self, model):
        return isinstance(model, bytes) and FAULT != "parse"

    def get_error(self, index):
        return "In node 3: no importer"


class ITimingCache:
    def __init__(self, data):
        self.known = set(data.split())

    def combine(self, other, ignore_mismatch):
        self.known |= other.known if ignore_mismatch else set()
        return False

    def serialize(self):
        return memoryview(b" ".join(sorted(self.known)))


class IBuilderConfig:
    def __init__(self):
        self.flags, self.sources = {BuilderFlag.TF32}, 0b1111
        self.set_flag, self.clear_flag = self.flags.add, self.flags.discard

    def get_tactic_sources(self):
        return self.sources

    def set_tactic_sources(self, sources):
        self.sources = sources

    def create_timing_cache(self, data):
        return ITimingCache(data) if not data or data.startswith(b"timed") else None

    def set_timing_cache(self, cache, ignore_mismatch):
        self.timings = cache


class Builder:
    def __init__(self, logger):
        _need_context()
        if FAULT == "builder":
            logger.log(Logger.ERROR, "CUDA initialization failure")
            raise TypeError("pybind11::init(): factory function returned nullptr")
        _builders.add(self)
        self.logger = logger

    def create_builder_config(self):
        return IBuilderConfig()

    def create_network(self, flags):
        assert flags == 1
        return INetworkDefinition()

    def build_serialized_network(self, network, config):
        build = {
            "flags": sorted(flag.name for flag in config.flags),
            "sources": [source.name for source in TacticSource if config.sources >> source & 1],
            "workspace": config.max_workspace_size,
            "timings": sorted(word.decode() for word in config.timings.known),
            "pins": {
                layer.name: [kind.name for kind in (layer.precision, *layer.output_types.values())]
                for layer in network.layers
                if layer.precision is not None
            },
        }
        with (RECORDING / "builds.jsonl").open("a") as file:
            file.write(json.dumps(build) + "\n")
        config.timings.known.add(b"timed-here")
        if FAULT == "build" or (FAULT == "needs cuDNN" and "CUDNN" not in build["sources"]):
            return self.logger.log(Logger.ERROR, "Could not find any implementation for node")
        return memoryview(b"plan" * 5000)


class Runtime:
    def __init__(self, logger):
        self.logger = logger

    def deserialize_cuda_engine(self, plan):
        _need_context()
        assert not _builders, "a builder still holds memory"
        assert plan == b"plan" * 5000, "the real one may crash on a damaged plan"
        if FAULT == "load":
            return self.logger.log(Logger.ERROR, "Serialization assertion failed")
        return ICudaEngine()


class ICudaEngine:
    def __init__(self):
        self.inputs = dict(np.load(str(RECORDING / "inputs.npz")))
        arrays = {**np.load(str(RECORDING / "outputs.npz")), **self.inputs}  # In no promised order.
        self.names, self.arrays = zip(*arrays.items())
        self.num_bindings = len(arrays)

    def get_binding_name(self, index):
        return self.names[index]

    def get_binding_shape(self, index):
        return self.arrays[index].shape

    def get_binding_dtype(self, index):
        return {"float32": float32, "float16": float16}[self.arrays[index].dtype.name]

    def binding_is_input(self, index):
        return self.names[index] in self.inputs

    def create_execution_context(self):
        return None if FAULT == "context" else IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self.engine = engine

    def __del__(self):
        _need_context()

    def execute_v2(self, addresses):
        _need_context()
        for index, array in enumerate(self.engine.arrays):
            memory = (ctypes.c_char * array.nbytes).from_address(~addresses[index] % 2**64)
            there = np.frombuffer(memory, array.dtype).reshape(array.shape)
            if self.engine.binding_is_input(index):
                assert np.array_equal(there, array), "the input is not the recorded one"
            else:
                there[...] = array
        return FAULT != "run"
